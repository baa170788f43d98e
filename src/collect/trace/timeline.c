/* Empties the chunks in which the tool keeps every call. */
#include "collect/trace/tracer.h"

/* With its own commits in between, copying cannot put off a save or a Ctrl-C for long. */
enum { CHUNKS_AT_A_TIME = 64 };

static void copy_events(struct trace_collector *trace, pid_t tid, const struct trace_event *events,
                        size_t count)
{
    struct call_event copies[TRACE_CHUNK_EVENTS];
    for (size_t i = 0; i < count; i++) {
        struct trace_event event = events[i];
        copies[i] = (struct call_event){trace_function_id(trace, event.function),
                                        ticks_to_unix_time(trace, event.start),
                                        ticks_to_ns(trace, event.ticks)};
    }
    recording_add_events(trace->base.recording, trace->base.process, tid, copies, count);
}

static bool copy_chunk(struct trace_collector *trace, uint32_t index)
{
    struct trace_chunk *chunk = &trace->view.stream->chunks[index];
    uint32_t state = atomic_load(&chunk->state), claimed = atomic_load(&chunk->count);
    uint32_t count = MIN(claimed, TRACE_CHUNK_EVENTS), done = trace->events_read[index];
    if (count > done)
        copy_events(trace, collector_thread(&trace->base, chunk->tid, true),
                    trace->view.events[index] + done, count - done);
    trace->events_read[index] = (uint16_t)(state == CHUNK_FULL ? 0 : count);
    if (state == CHUNK_FULL) {
        atomic_store(&chunk->count, 0);
        atomic_store(&chunk->state, CHUNK_FREE);
    }
    return state == CHUNK_FULL;
}

bool trace_copy_timeline(struct collector *collector)
{
    struct trace_collector *trace = (struct trace_collector *)collector;
    if (!trace->events_read)
        return false;
    trace->ns_per_tick = measure_ns_per_tick(trace);
    unsigned full = 0;
    for (uint32_t seen = 0; seen < trace->view.chunk_limit && full < CHUNKS_AT_A_TIME; seen++)
        full += copy_chunk(trace, trace->next_chunk++ % trace->view.chunk_limit);
    return full == CHUNKS_AT_A_TIME;
}
