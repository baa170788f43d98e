/* Symbols by which the C library and the loader are known, to perch and to its tools. */
#ifndef PERCH_WIRE_LIBC_MARKS_H
#define PERCH_WIRE_LIBC_MARKS_H

/* Not gnu_get_libc_version, which compatibility layers and programs define as well. */
#define GLIBC_MARK "__nss_configure_lookup"

/* A loader that is run as the command has no AT_BASE. */
#define GLIBC_LOADER_MARK "_rtld_global"
#define MUSL_LOADER_MARK "__dls3"

#endif
