/* What every source of stacks delivers: one look at one thread, before it is unwound or named. */
#ifndef PERCH_COLLECT_SAMPLE_H
#define PERCH_COLLECT_SAMPLE_H

#include "recording/terms.h"
#include "stacks/unwinder.h"

struct raw_sample {
    uint64_t time; /* as now_ns gives it */
    pid_t tid;     /* as we see it, which collector_thread gives */
    enum thread_state state;
    bool holds_gil;
    bool unmoved;                    /* the thread has not run since its last sample */
    uint64_t wait;                   /* from collector_keep_wait, or 0 */
    double count;                    /* periods, or blocks */
    double weight;                   /* nanoseconds, or bytes */
    struct thread_snapshot snapshot; /* the registers and the stack */
    /* The interpreter's frames, as the target wrote them. NULL if it was not asked to. */
    const void *python;
    size_t python_size;
    /* For a source that hears of no mapping: tries to add the code at an address to the space. */
    bool (*find_code)(void *source, uint64_t address);
    void *source;
};

/* The sample's memory is valid only during the call. */
typedef void sample_handler(void *context, struct raw_sample *sample);

#endif
