/* Samples the running threads of one process, with whichever engine can run. */
#ifndef PERCH_COLLECT_CPU_SAMPLER_H
#define PERCH_COLLECT_CPU_SAMPLER_H

#include "collect/lineage.h"
#include "collect/timer_source.h"

/* One for a whole run. */
struct cpu_settings {
    uint64_t frequency;
    const char *engine; /* "perf", "timer", or NULL for the best */
    struct perf_rings rings;
    struct lineage lineage; /* used if the rings point to it */
    _Atomic bool some_lack_kernel;
};

struct cpu_sampler {
    struct collector *collector;
    struct cpu_settings *settings;
    struct perf_source *perf; /* at least one of these two is set */
    struct timer_source *timer;
    bool perf_may_help; /* the timer was chosen for Python's sake alone */
};

/*
 * These match the steps of a collector_kind. The sampler sets the collector's engine, interval and
 * dropped, and keeps its address space up to date. `handle` gets each sample when that space is as
 * it was at the sample's time. With perf, that may be during another process's take.
 */
MUST_CHECK perch_error *cpu_sampler_start(struct cpu_sampler *sampler, struct collector *collector,
                                          struct cpu_settings *settings, sample_handler *handle,
                                          void *context);
void cpu_sampler_open(struct cpu_sampler *sampler);
void cpu_sampler_close(struct cpu_sampler *sampler);
uint64_t cpu_sampler_take(struct cpu_sampler *sampler);
void cpu_sampler_finish(struct cpu_sampler *sampler);
void cpu_sampler_release(struct cpu_sampler *sampler);

#endif
