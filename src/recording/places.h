/* Which stacks are "the same place", and the threads of a snapshot, grouped by that. */
#ifndef PERCH_RECORDING_PLACES_H
#define PERCH_RECORDING_PLACES_H

#include "recording/holders.h"

/* One for each frame of a profile, about the stack that ends there. */
struct place {
    uint64_t exact; /* equal for the same functions and lines, in any process or build folder */
    uint64_t loose; /* the same, but blind to all inside a call of MPI, NCCL or a GPU's runtime */
    size_t collective; /* the frame of that call, or 0 */
    size_t own;        /* the innermost frame of the user's own code, or 0 */
    size_t entry;      /* the function to name: that call, what `own` calls, or the frame itself */
};

/* The caller frees the array. */
struct place *places_of(const struct profile *profile);

/* Whether this is how a thread with nothing to do waits. */
bool wait_is_idle(const struct profile_row *row, const struct profile_wait *wait);

enum urgency { URGENCY_DEADLOCK, URGENCY_WORKING, URGENCY_IDLE };

struct thread_group {
    const struct profile_row **members; /* by process and thread */
    size_t count, process_count;
    size_t frame; /* as deep as all members agree */
    uint32_t depth;
    enum urgency urgency;
    bool blocks_others; /* a member holds the GIL, or a lock that is waited for */
    bool is_active;     /* a member runs, or waits for something other than work */
};

struct thread_groups {
    struct thread_group *items; /* the odd ones first, and idle pools last */
    size_t count;
};

void thread_groups_find(struct thread_groups *groups, const struct holders *holders,
                        const struct place *places);
void thread_groups_free(struct thread_groups *groups);

#endif
