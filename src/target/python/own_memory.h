/* The interpreter of the process that the tool is in. */
#ifndef PERCH_TARGET_PYTHON_OWN_MEMORY_H
#define PERCH_TARGET_PYTHON_OWN_MEMORY_H

#include "target/python/memory.h"

#pragma GCC visibility push(hidden)

/* As the attacher last described it. */
extern struct python_interpreter python_own_interpreter;

/* On the agent's thread. False if there is none, or if its memory cannot be read safely. */
bool python_learn_interpreter(void);

/* Asks the kernel about each page before its first load from it. */
struct own_memory {
    struct python_memory memory;
    uintptr_t readable[128];
};

/* Also forgets which pages were readable. */
void own_memory_init(struct own_memory *own);

#pragma GCC visibility pop

#endif
