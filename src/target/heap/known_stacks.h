/* Recognising a stack that the attacher has seen before. See wire/known_stack.h. */
#ifndef PERCH_TARGET_HEAP_KNOWN_STACKS_H
#define PERCH_TARGET_HEAP_KNOWN_STACKS_H

#include "wire/known_stack.h"

#pragma GCC visibility push(hidden)

/* The number of the stack that the caller's own registers lead to, or 0. */
uint32_t known_stack_find(const struct known_stacks *known,
                          const uint64_t registers[MACHINE_REGISTERS]);

#pragma GCC visibility pop

#endif
