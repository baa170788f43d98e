/*
 * The kernel looks at a thread's timer only if a tick finds that thread running. On a contended
 * core, one that yields or reads its own CPU clock can lose the core before every tick. Its timer
 * then stays silent, and at last charges all of that time to one stack. This books it as unsampled.
 */
#ifndef PERCH_COLLECT_MISSED_TICKS_H
#define PERCH_COLLECT_MISSED_TICKS_H

#include "collect/timer_source.h"

/* All zeroes is a valid, empty one. */
struct missed_ticks {
    uint64_t due_at;
    uint64_t ring_head; /* when the threads' clocks were read */
    bool awaits_samples, is_noted;
};

/* Call it after each timer_source_take. */
void missed_ticks_check(struct missed_ticks *missed, struct timer_source *timer);

#endif
