/* What a sample means for the job, as against what the kernel calls it. */
#ifndef PERCH_DIAGNOSE_ACTIVITY_H
#define PERCH_DIAGNOSE_ACTIVITY_H

#include "recording/places.h"

enum activity {
    ACTIVITY_IDLE, /* it waits for work: in a pool, for clients, or for its user */
    ACTIVITY_RUNNING,
    ACTIVITY_READY,
    ACTIVITY_PAGING,
    ACTIVITY_SYNC, /* it waits for its peers in a barrier or a collective call, perhaps spinning */
    ACTIVITY_LOCK,
    ACTIVITY_GIL,
    ACTIVITY_IO, /* a file, a pipe, or a peer that it has called */
    ACTIVITY_TIMER,
    ACTIVITY_RELATIVE, /* the end of a thread or a child */
    ACTIVITY_HALTED,
    ACTIVITIES
};

enum activity activity_of(const struct profile *profile, const struct place *places,
                          const struct profile_row *row);

/* Whether the wait is a server's for its clients. */
bool wait_serves(const struct profile_wait *wait);

/* Whether it is an event loop's wait for its timers, or for its own process to wake it. */
bool wait_is_loop_at_rest(const struct profile_wait *wait);

#endif
