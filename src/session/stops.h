/* Taking a diverted thread from one stop to the next, past the signals that it meets. */
#ifndef PERCH_SESSION_STOPS_H
#define PERCH_SESSION_STOPS_H

#include "session/borrow.h"

/* Resumes the thread, and waits as tracee_wait does. */
MUST_CHECK perch_error *stops_next(struct borrow *borrow, struct wait *wait, bool trace_syscalls,
                                   uint64_t longest);

/* Deals with a stop on the way. Returns the error for a fault, which it keeps from the target. */
MUST_CHECK perch_error *stops_note(struct borrow *borrow);

#endif
