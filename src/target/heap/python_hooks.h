/* The hooks for Python's allocators, which python_objects.c puts in place. */
#ifndef PERCH_TARGET_HEAP_PYTHON_HOOKS_H
#define PERCH_TARGET_HEAP_PYTHON_HOOKS_H

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum { PYTHON_MALLOC, PYTHON_CALLOC, PYTHON_REALLOC, PYTHON_FREE, PYTHON_FUNCTIONS };
enum { PYTHON_RAW, PYTHON_MEMORY, PYTHON_OBJECTS, PYTHON_DOMAINS };

/* Each takes a context and at most two words, so one type passes the arguments of all. */
typedef void *python_function(void *context, uintptr_t a, uintptr_t b);

extern python_function *python_originals[PYTHON_DOMAINS][PYTHON_FUNCTIONS];

/* These see every call. With pymalloc the last two domains are alike, and one set serves both. */
extern python_function *const python_full_hooks[PYTHON_DOMAINS][PYTHON_FUNCTIONS];

/* These cost far less, and need none for frees. They are for pymalloc under a single GIL. */
extern python_function *const python_light_hooks[PYTHON_FUNCTIONS];

/* Set once they have met a raw allocator with which they cannot work. */
extern _Atomic bool python_light_hooks_fail;

/* Code that has wrapped them keeps them, also in a later attach for which they are not fit. */
extern _Atomic bool python_light_hooks_may_sample;

/* For a forked child, whose first sample must not fall where its siblings' does. */
void python_hooks_draw_anew(void);

void python_hooks_prepare(bool is_pymalloc);

#pragma GCC visibility pop

#endif
