/*
 * waitid has no time-out, and only a signal handler could interrupt it. So a long wait for a
 * tracee is left to a thread that rings a futex, on which its owner can wait with a deadline.
 */
#ifndef PERCH_SESSION_WATCH_H
#define PERCH_SESSION_WATCH_H

#include "base/wait.h"

struct watch {
    _Atomic uint32_t bell; /* counts rings; others may ring it too */
    _Atomic bool fired;
    bool running;
    pid_t tid;
    pthread_t thread;
};

/* Sleeps until the tracee may have something to report, the bell leaves `seen`, or time is up. */
void watch_sleep(struct watch *watch, pid_t tid, uint32_t seen, uint64_t duration);

void watch_ring(struct watch *watch);

/* Ends the thread. That is quick while the tracee is in a stop. */
void watch_end(struct watch *watch);

#endif
