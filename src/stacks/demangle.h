/* C++ and Rust names, as their source spells them. */
#ifndef PERCH_STACKS_DEMANGLE_H
#define PERCH_STACKS_DEMANGLE_H

/* Any other name is copied. The caller frees the result. */
char *demangle(const char *symbol);

#endif
