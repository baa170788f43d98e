/* Sampling one process through perf_event_open, which runs nothing in it. */
#ifndef PERCH_COLLECT_PERF_SOURCE_H
#define PERCH_COLLECT_PERF_SOURCE_H

#include "collect/collector.h"
#include "collect/perf_rings.h"

struct perf_source {
    struct collector *collector;
    struct perf_rings *rings;
    uint64_t period_ns;
    sample_handler *handle;
    void *context;

    int *events; /* one for each thread and processor; later threads inherit them */
    size_t event_count;
    bool maps_are_stale;
    uint64_t received, lost, unplaced, throttled_ns, losses_read_at;
    uint64_t earlier_children_ns; /* the CPU time of those that it had reaped before the run */
    struct table throttled_since; /* by event */
};

/* The first five members must be set. After an error there is nothing to release. */
MUST_CHECK perch_error *perf_source_start(struct perf_source *perf);
void perf_source_open(struct perf_source *perf);
void perf_source_close(struct perf_source *perf);

/* Serves every open source of these rings. Returns the time until they should be read again. */
uint64_t perf_source_take(struct perf_source *perf);

/* After the last take: completes the count of dropped samples, and writes notes. */
void perf_source_finish(struct perf_source *perf);
void perf_source_release(struct perf_source *perf);

uint64_t perf_source_dropped(const struct perf_source *perf);

/* ---- For lineage.c ---- */

struct perf_source *perf_source_of(const struct perf_rings *rings, uint32_t pid);
struct perf_source *perf_source_next(const struct perf_rings *rings, size_t *cursor);

struct event_totals {
    uint64_t running_ns, lost;
};

/* With all that have inherited them, living or dead. */
struct event_totals perf_events_total(const int *events, size_t count);

/* It gets no more records. */
void perf_source_withdraw(struct perf_source *perf);

void perf_sources_read(struct perf_rings *rings);
uint64_t perf_sources_read_if_due(struct perf_rings *rings, uint64_t period_ns);

#endif
