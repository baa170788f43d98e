/* The sources that look at threads from outside: one look for `stacks`, and many for `wall`. */
#ifndef PERCH_COLLECT_WALL_H
#define PERCH_COLLECT_WALL_H

#include "collect/cpu_sampler.h"
#include "threads/look.h"

/* Its settings are a `struct observatory`. */
extern const struct collector_kind stacks_kind;

struct wall_settings {
    /* The engine samples running threads. Besides cpu's there is "ptrace". */
    struct cpu_settings cpu;
    bool engine_is_chosen;   /* by the user, so that no other will do */
    uint64_t gauge_interval; /* between readings of memory, or 0 for none */
    struct pid_list growing; /* the processes whose memory has been seen to grow */

    /* The source's own. All processes are looked at in the same rounds. */
    struct observatory observatory;
    uint64_t round, round_ends_at, round_began_cpu;
    double round_cost_ns; /* smoothed */
    bool is_slowed;       /* by that cost */
    size_t idle_threads;
};

/* The same source under two names, as their recordings are shown differently. */
extern const struct collector_kind wall_kind, why_kind;

#endif
