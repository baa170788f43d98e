/* A place for the signal frame that takes a borrowed thread home. */
#ifndef PERCH_SESSION_FRAME_SPACE_H
#define PERCH_SESSION_FRAME_SPACE_H

#include "process/target.h"
#include "session/tracee.h"

/*
 * Finds `size` free bytes near the far end of the thread's own stack, because below the stack
 * pointer may lie another coroutine's data. Copies what is there to `displaced`. Returns 0 if
 * there is no such place.
 */
uint64_t frame_space_find(const struct target *target, const struct tracee *tracee,
                          unsigned char *displaced, size_t size);

/* Whether the thread is known to be on another stack than its own, as in an abandoned call. */
bool frame_space_is_on_other_stack(const struct target *target, const struct tracee *tracee);

#endif
