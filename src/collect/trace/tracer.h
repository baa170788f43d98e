/* What the parts of the trace source share. */
#ifndef PERCH_COLLECT_TRACE_TRACER_H
#define PERCH_COLLECT_TRACE_TRACER_H

#include "collect/ring_reader.h"
#include "collect/trace/trace.h"
#include "patch/patterns.h"
#include "wire/trace.h"

struct instant {
    uint64_t ticks, ns;
};

struct trace_collector {
    struct collector base;
    struct trace_view view;
    struct instant origin;
    struct pattern_chooser chooser;
    struct patcher patcher;
    struct table patched; /* from a function's number, plus one, to its patch */

    /* The loop's. */
    struct ring_reader reader;

    /* The writer's. */
    double ns_per_tick;
    struct table functions; /* from the tool's number, plus one, to the recording's */
    struct table rows;      /* from a cell or a function's untimed count to its row and progress */
    struct table site_rows; /* the same for a site cell */
    struct table site_frames;
    uint16_t *events_read; /* of each chunk */
    uint32_t next_chunk;
};

static inline const struct trace_settings *settings_of(const struct trace_collector *trace)
{
    return trace->base.setup->settings;
}

/* ---- entries.c ---- */

struct entry_options {
    char *areas, *entries; /* the caller frees these */
    char slots[32];
};

/* Before the attach, and after it. */
MUST_CHECK perch_error *trace_choose_entries(struct trace_collector *trace,
                                             struct entry_options *options);
MUST_CHECK perch_error *trace_patch_entries(struct trace_collector *trace);

/* catalog_check, for imports and patched functions together. */
MUST_CHECK perch_error *trace_check_selection(const struct trace_collector *trace,
                                              const char *advice);

/* NULL for an import. */
const struct patch *trace_patch_of(const struct trace_collector *trace, uint32_t function);

/* ---- clock.c ---- */

/* The cycle counter is the same on every processor, and so for the target and us. */
struct instant read_both_clocks(void);

/* It grows more exact with the time since the origin. */
double measure_ns_per_tick(const struct trace_collector *trace);

/* These two are the writer's. */
int64_t ticks_to_ns(const struct trace_collector *trace, uint64_t ticks);
int64_t ticks_to_unix_time(const struct trace_collector *trace, uint64_t ticks);

/* ---- totals.c, on the writer's thread ---- */

int64_t trace_function_id(struct trace_collector *trace, uint32_t number);
int64_t trace_function_of_cell(struct trace_collector *trace, uint32_t cell);
void trace_save_totals(struct trace_collector *trace);

/* ---- timeline.c, on the writer's thread. True if it is behind. ---- */

bool trace_copy_timeline(struct collector *collector);

/* ---- callers.c, on the loop's thread ---- */

uint64_t trace_take_callers(struct collector *collector);

/* Keeps a slow call, or one that is still in flight, with a stack from collect/unwinding.h. */
void trace_keep_call(struct trace_collector *trace, pid_t tid, struct trace_event call,
                     uint64_t stack, bool returned);

/* ---- in_flight.c ---- */

/* On the loop's thread, right after the stream has been closed. */
void trace_examine_in_flight(struct collector *collector);
void trace_save_in_flight(struct trace_collector *trace);

#endif
