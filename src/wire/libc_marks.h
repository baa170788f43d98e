/* Symbols by which the C library and the loader are known, to perch and to its tools. */
#ifndef PERCH_WIRE_LIBC_MARKS_H
#define PERCH_WIRE_LIBC_MARKS_H

/* It takes both, as compatibility layers and programs borrow glibc's symbols, or its name. */
#define GLIBC_MARK "__nss_configure_lookup"
#define GLIBC_SONAME "libc.so.6"

/* A loader that is run as the command has no AT_BASE. */
#define GLIBC_LOADER_MARK "_rtld_global"
#define MUSL_LOADER_MARK "__dls3"

#endif
