/* Who waits for whom at the end of a recording, and the cycles in that: deadlocks. */
#ifndef PERCH_RECORDING_HOLDERS_H
#define PERCH_RECORDING_HOLDERS_H

#include "recording/profile.h"
#include "recording/summary.h"

/* A key for a table of the processes of many hosts. */
uint64_t process_key(const char *host, int64_t pid);

/* Sorts ids or ranks and drops the repeats. Returns how many are left. */
size_t sort_distinct(int64_t *numbers, size_t count);

/* One for each row of the profile. */
struct holder_node {
    const struct profile_row *blocker; /* the last row of the thread in its way, if both lasted */
    bool is_waited_for, in_deadlock;
};

/* Each member waits for the next, and the last for the first. */
struct deadlock {
    const struct profile_row **members;
    size_t count;
};

struct holders {
    const struct profile *profile;
    const struct processes *processes;
    struct holder_node *nodes;
    struct deadlock *deadlocks;
    size_t deadlock_count;
    struct table last_rows, process_ids;
};

void holders_find(struct holders *holders, const struct profile *profile,
                  const struct processes *processes, struct recording *recording);
void holders_free(struct holders *holders);

static inline struct holder_node *holders_node(const struct holders *holders,
                                               const struct profile_row *row)
{
    return &holders->nodes[row - holders->profile->rows];
}

/* The process, and the last row of the thread, that a row waits for; NULL if not recorded. */
const struct process_row *holders_process(const struct holders *holders,
                                          const struct profile_row *waiter);
const struct profile_row *holders_thread(const struct holders *holders,
                                         const struct profile_row *waiter);

#endif
