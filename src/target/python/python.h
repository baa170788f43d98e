/* Python's frames, for the tool that samples the thread that it runs on. */
#ifndef PERCH_TARGET_PYTHON_PYTHON_H
#define PERCH_TARGET_PYTHON_PYTHON_H

#include "wire/python.h"

#pragma GCC visibility push(hidden)

/* On the agent's thread. Without the option "python" from the attacher, nothing is ever captured.
 */
void python_begin(void);
void python_end(void);

/*
 * The calling thread's frames, or NULL if it has none. `stack` is its stack pointer, and the size
 * is SIZE_MAX if its end is unknown. Safe in a signal handler. Release the result soon.
 */
const struct python_stack *python_capture(uintptr_t stack, uintptr_t stack_size);
void python_release(const struct python_stack *frames);

#pragma GCC visibility pop

#endif
