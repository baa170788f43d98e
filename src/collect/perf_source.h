/* Sampling through perf_event_open, which runs nothing in the target. */
#ifndef PERCH_COLLECT_PERF_SOURCE_H
#define PERCH_COLLECT_PERF_SOURCE_H

#include "base/error.h"
#include "stacks/unwind.h"

struct perf_engine {
    pid_t pid;
    int *events; /* one for each thread and processor; later threads inherit them */
    size_t event_count;
    struct perf_event_mmap_page **rings; /* one for each processor */
    size_t ring_count, ring_size;
    bool includes_kernel;
    uint64_t lost;
};

/* Close it also after an error. */
MUST_CHECK perch_error *perf_open(struct perf_engine *perf, pid_t pid, uint64_t period_ns);
void perf_disable(struct perf_engine *perf);
void perf_close(struct perf_engine *perf);

typedef void perf_handler(void *context, pid_t tid, const struct snapshot *snapshot);
void perf_read(struct perf_engine *perf, perf_handler *handle, void *context);

#endif
