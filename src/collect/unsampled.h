/*
 * The CPU time that a process used after its last sample. Each new process starts a new period, so
 * one that is briefer than that gets no sample at all.
 */
#ifndef PERCH_COLLECT_UNSAMPLED_H
#define PERCH_COLLECT_UNSAMPLED_H

#include "collect/perf_source.h"

/* All zeroes is a valid, empty one. */
struct unsampled {
    int64_t balance_ns; /* not booked yet; below 0 where samples have paid for others' time */
    uint64_t dropped;   /* samples of all processes */
    uint64_t total_ns, total_read_at; /* the events' own count */
    int64_t promised_ns;              /* by other ended processes, which are not booked yet */
    uint64_t earlier_ns;              /* what the family had used before the run */
    bool has_accounts, is_noted;
};

struct ended_process {
    struct collector *collector;
    uint64_t lifetime_ns, sampled_ns;
    uint64_t counted_ns; /* from the kernel, or 0 */
};

void unsampled_see(struct unsampled *unsampled, const struct perf_record *record);

/* What the kernel's count of a process, if it gave one, will add to the balance. */
int64_t unsampled_promised(struct ended_process process);

/* `events` are all those that the run's processes have, or have inherited. */
void unsampled_book(struct unsampled *unsampled, const struct perf_rings *rings, const int *events,
                    size_t event_count, struct ended_process process);

/* For each process that the run begins with. */
void unsampled_open_account(struct unsampled *unsampled, struct perf_source *perf);

/* What a process whose end has not been booked yet would add to the balance now. */
int64_t unsampled_so_far(struct ended_process process);

/*
 * At the end of the run or of a target. perf's count stops before a process frees its memory, and
 * a parent's half-done periods go to its children. That time is booked to the busiest parent,
 * less `pending_ns`, which processes will yet book for themselves.
 */
void unsampled_book_rest(struct unsampled *unsampled, const struct perf_rings *rings,
                         int64_t pending_ns);

#endif
