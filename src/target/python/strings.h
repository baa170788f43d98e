/* Reading a str. */
#ifndef PERCH_TARGET_PYTHON_STRINGS_H
#define PERCH_TARGET_PYTHON_STRINGS_H

#include "target/python/memory.h"

#pragma GCC visibility push(hidden)

/*
 * Writes it as terminated UTF-8. Of one that is too long for `size` bytes, only the end is kept.
 * Returns how many bytes that took, with the terminator, or 0 if the object is no str.
 */
size_t python_copy_string(struct python_memory *memory, uint64_t object, char *to, size_t size);

#pragma GCC visibility pop

#endif
