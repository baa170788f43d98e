/* Recording the memory that a program maps itself. Each call is kept, as it costs a system call. */
#ifndef PERCH_TARGET_HEAP_MAPPINGS_H
#define PERCH_TARGET_HEAP_MAPPINGS_H

#include "target/heap/hooks.h"

#pragma GCC visibility push(hidden)

/* Each calls the real function with the arguments. */
void *mappings_map(allocator_function *mmap, const uintptr_t arguments[6]);
void *mappings_unmap(allocator_function *munmap, const uintptr_t arguments[6]);
void *mappings_remap(allocator_function *mremap, const uintptr_t arguments[6]);
void *mappings_protect(allocator_function *mprotect, const uintptr_t arguments[6]);

#pragma GCC visibility pop

#endif
