/* Reads the tool's ring: the places that calls come from, and the stacks of slow calls. */
#include "collect/trace/tracer.h"
#include "collect/unwinding.h"

struct found_site {
    uint64_t stack;
    uint32_t number;
};

struct found_call {
    struct trace_event call;
    uint64_t stack;
    pid_t tid;
    bool returned;
};

/* ---- On the writer's thread ---- */

static void write_site(struct collector *collector, const void *bytes, size_t size)
{
    (void)size;
    const struct found_site *site = bytes;
    table_add(&((struct trace_collector *)collector)->site_frames, site->number + 1)->value =
        (uint64_t)collector_frame(collector, site->stack);
}

static void write_call(struct collector *collector, const void *bytes, size_t size)
{
    (void)size;
    struct trace_collector *trace = (struct trace_collector *)collector;
    const struct found_call *found = bytes;
    trace->ns_per_tick = measure_ns_per_tick(trace);
    struct slow_call call = {.process = collector->process,
                             .tid = found->tid,
                             .function = trace_function_id(trace, found->call.function),
                             .frame = collector_frame(collector, found->stack),
                             .start_ns = ticks_to_unix_time(trace, found->call.start),
                             .duration_ns = ticks_to_ns(trace, found->call.ticks),
                             .returned = found->returned};
    if (!call.returned || (uint64_t)call.duration_ns >= settings_of(trace)->slower_than_ns)
        recording_add_slow_call(collector->recording, &call);
}

/* ---- On the loop's thread ---- */

void trace_keep_call(struct trace_collector *trace, pid_t tid, struct trace_event call,
                     uint64_t stack, bool returned)
{
    struct found_call found = {call, stack, tid, returned};
    collector_post(&trace->base, write_call, &found, sizeof found);
}

static void take_site(struct trace_collector *trace, const struct record *record,
                      const struct raw_sample *sample)
{
    struct collector *collector = &trace->base;
    uint64_t address = sample->snapshot.registers[MACHINE_PC];
    const struct location *location = address_space_locate(collector->space, address);
    if (location == store_unknown(collector_store(collector)) &&
        sample->find_code(sample->source, address))
        location = address_space_locate(collector->space, address);
    if (record->address == ANNOUNCES_TAIL_CALL)
        location = location_of_function(location);
    struct found_site site = {collector_keep_location(collector, location),
                              (uint32_t)(record->amount % trace->view.site_cell_limit)};
    collector_post(collector, write_site, &site, sizeof site);
}

static void take_record(void *context, const struct record *record, uint64_t time,
                        struct raw_sample *sample)
{
    (void)time;
    struct trace_collector *trace = context;
    if (!sample)
        return;
    if (record->address <= ANNOUNCES_TAIL_CALL)
        take_site(trace, record, sample);
    else
        trace_keep_call(trace, sample->tid,
                        (struct trace_event){record->address, .second_word = record->amount},
                        collector_unwind(&trace->base, sample), true);
}

uint64_t trace_take_callers(struct collector *collector)
{
    struct trace_collector *trace = (struct trace_collector *)collector;
    bool behind = ring_read(&trace->reader, take_record, trace);
    collector->dropped = trace->view.stream->dropped_events + ring_reader_dropped(&trace->reader);
    return behind ? 0 : DRAIN_INTERVAL;
}
