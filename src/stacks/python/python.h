/* The CPython interpreter of one process, seen from outside. Nothing here stops a thread. */
#ifndef PERCH_STACKS_PYTHON_PYTHON_H
#define PERCH_STACKS_PYTHON_PYTHON_H

#include "stacks/store.h"
#include "stacks/unwinder.h"
#include "wire/python.h"

struct python;

/*
 * NULL unless the process has an interpreter that perch knows. For one that it does not know,
 * `note` gets a sentence for the user, which the caller frees. All other functions take NULL too.
 */
struct python *python_open(pid_t pid, char **note);
void python_close(struct python *python);

/* "python=...", which makes a bundled tool add Python's frames to its samples. Not for NULL. */
const char *python_tool_option(struct python *python);

/* NULL, or why no tool may be given that option. */
const char *python_tool_obstacle(const struct python *python);

/* Finds out who holds the GIL. It takes a few reads. */
void python_refresh(struct python *python);

/* Reads the names that `threading` has for the threads. It costs more, so do it now and then. */
void python_refresh_names(struct python *python);

/* These take a thread's id as the target's pid namespace has it, and answer as of the refresh. */
const char *python_thread_name(const struct python *python, pid_t inner_tid);
bool python_holds_gil(const struct python *python, pid_t inner_tid);

/* Whether the interpreter has a state for the thread, which then runs Python or may do so. */
bool python_has_thread(struct python *python, pid_t inner_tid);

/* Whether a wait on this futex is one for the GIL. `holder` gets an inner id, or 0 for none. */
bool python_is_gil(const struct python *python, uint64_t futex, pid_t *holder);

/*
 * The frames of a thread that is blocked or stopped, or NULL if it has none. They are right if it
 * has not run meanwhile. The result is valid until the next call; `size` bytes make a copy.
 */
const struct python_stack *python_read_stack(struct python *python, pid_t inner_tid);

/*
 * Puts Python's frames in their places in an unwound stack, and takes the interpreter's call
 * machinery out. `frames` is `size` untrusted bytes; with none, the stack stays as it is.
 */
void python_merge(struct python *python, struct store *store, const void *frames, size_t size,
                  struct native_stack *stack);

/* A sentence on the merged stacks that lacked their Python frames, or NULL. The caller frees it. */
char *python_describe_losses(const struct python *python);

#endif
