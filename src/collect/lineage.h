/*
 * The programs that perf's events reach by themselves: through an exec, and under --follow through
 * a fork. Each gets its row from the kernel's records alone, so it counts from its first instant,
 * even if it has gone by the time that they are read. Only the loop's thread uses it.
 */
#ifndef PERCH_COLLECT_LINEAGE_H
#define PERCH_COLLECT_LINEAGE_H

#include "collect/unsampled.h"

/* All zeroes is a valid, empty one. */
struct lineage {
    const struct collector_setup *setup;
    struct perf_rings *rings;
    uint64_t period_ns;
    bool is_closed;
    int *events; /* they must outlast their process, as closing one closes all that inherited it */
    size_t event_count;
    struct table rows; /* from a pid to its descendant */
    uint64_t swept_at, promises_summed_at;
    struct unsampled unsampled;
};

/* As a source opens. Returns true if the events reach its process already. */
bool lineage_join(struct lineage *lineage, struct perf_source *perf);

/* Takes a source's events over. */
void lineage_keep_events(struct lineage *lineage, struct perf_source *perf);

/* Before the record goes to its process's source. True if there is no more to do with it. */
bool lineage_see(struct lineage *lineage, const struct perf_record *record);

/* The row that the process's present program has here, or NULL. */
struct collector *lineage_row(struct lineage *lineage, pid_t pid);
bool lineage_covers(struct lineage *lineage, pid_t pid);

/* While a target that has exited can still be read. */
void lineage_see_exit(struct lineage *lineage, const struct collector *collector);

/* These match the steps of a collector_kind. */
uint64_t lineage_take(struct lineage *lineage);
void lineage_close(struct lineage *lineage);
void lineage_retire(struct lineage *lineage);

#endif
