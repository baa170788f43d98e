/* A hook for each entry point of an allocator. */
#ifndef PERCH_TARGET_HEAP_HOOKS_H
#define PERCH_TARGET_HEAP_HOOKS_H

#include "wire/heap_functions.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* Each takes at most six words, so one type passes the arguments of all. */
typedef void *allocator_function(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,
                                 uintptr_t f);

#define AS_INDEX(name, action) INDEX_##name,
enum { FUNCTIONS(AS_INDEX) FUNCTION_COUNT };

extern const struct heap_hook {
    const char *name;
    allocator_function *hook;
} heap_hooks[FUNCTION_COUNT];

/* What each hook calls. */
extern allocator_function *heap_originals[FUNCTION_COUNT];

/* The functions that get no hook during this attach. */
extern bool heap_is_left_out[FUNCTION_COUNT];

/* Does what a hook does, around another function of its kind. */
void *heap_call_hook(size_t index, allocator_function *original, const uintptr_t arguments[6]);

#pragma GCC visibility pop

#endif
