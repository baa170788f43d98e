/*
 * A thread that a borrowed thread has just started. The kernel holds it under ptrace until it is
 * released, or until the tracer's thread exits.
 */
#ifndef PERCH_SESSION_CLONED_THREAD_H
#define PERCH_SESSION_CLONED_THREAD_H

#include "session/tracee.h"

/*
 * At a clone stop: returns the new thread's id. It has inherited its parent's processor and
 * real-time policy, where it would compete with a pinned thread, so this frees it of both.
 */
pid_t cloned_thread_receive(const struct tracee *parent);

/* False if it has not reached its first stop yet. */
bool cloned_thread_release(pid_t tid);

#endif
