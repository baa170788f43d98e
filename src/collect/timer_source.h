/* Steering the cpu tool: which signal it takes, and which threads it samples. */
#ifndef PERCH_COLLECT_TIMER_SOURCE_H
#define PERCH_COLLECT_TIMER_SOURCE_H

#include "collect/collector.h"
#include "collect/ring_reader.h"
#include "wire/timer.h"

struct timed_thread {
    pid_t tid; /* 0 for a free slot */
    bool alive, ever_sampled;
    const char *obstacle;
    char name[32];
};

struct timer_engine {
    struct collector *collector;
    struct cpu_stream *stream;
    struct ring_reader reader;
    int signal;
    struct timed_thread *threads; /* by the tool's slot */
    size_t slot_count;
    struct table slots; /* from a thread to its slot */
    uint64_t masks_read_at;
    char unsampled[1024];
    size_t unsampled_count;
};

MUST_CHECK perch_error *timer_open(struct timer_engine *timer, struct collector *collector);

/* Follows threads that start, end, or block the signal. */
void timer_follow_threads(struct timer_engine *timer);
void timer_write_notes(struct timer_engine *timer);
void timer_close(struct timer_engine *timer);

#endif
