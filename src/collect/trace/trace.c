/* Attaches the trace tool. The other files here read what it has counted. */
#include "collect/buffer_size.h"
#include "collect/nursery.h"
#include "collect/patching.h"
#include "collect/trace/catalog.h"
#include "collect/trace/tracer.h"

static size_t stream_size(const struct trace_settings *settings, uint32_t scale)
{
    size_t ring_step = settings->slower_than_ns ? MIB : 128 * KIB;
    return trace_view_of(NULL, scale, settings->timeline).ring_at + SMALLEST_RING_BYTES +
           (scale - 1) * ring_step;
}

/* The largest that the target has room for. */
static perch_error *choose_scale(pid_t pid, const struct trace_settings *settings, uint32_t *scale)
{
    size_t room = 0;
    perch_error *error = buffer_size_for(pid, stream_size(settings, 1), SIZE_MAX / 2, &room);
    for (*scale = TRACE_FULL_SCALE; *scale > 1 && stream_size(settings, *scale) > room;)
        --*scale;
    return error;
}

static perch_error *attach(struct trace_collector *trace, uint32_t scale)
{
    const struct trace_settings *settings = settings_of(trace);
    char patterns[TRACE_PATTERN_BYTES + 16], *end = stpcpy(patterns, "patterns=");
    for (const char *const *pattern = settings->patterns; pattern && *pattern; pattern++)
        end = stpcpy(stpcpy(end, *pattern), "\n");
    char scale_option[32];
    snprintf(scale_option, sizeof scale_option, "scale=%u", scale);
    struct entry_options by_entry = {0};
    perch_error *error = trace_choose_entries(trace, &by_entry);
    AUTO_FREE char *areas = by_entry.areas;
    AUTO_FREE char *entries = by_entry.entries;
    if (error)
        return error;
    const char *options[] = {patterns,
                             areas,
                             entries,
                             by_entry.slots,
                             scale_option,
                             settings->list ? "list=1" : "list=0",
                             settings->timeline ? "timeline=1" : "timeline=0",
                             settings->slower_than_ns ? "stacks=1" : "stacks=0",
                             collector_filter_option(&trace->base),
                             settings->slower_than_ns ? collector_python_option(&trace->base)
                                                      : NULL,
                             NULL};
    return collector_attach(&trace->base, "trace", stream_size(settings, scale), options);
}

static void view_stream(struct trace_collector *trace, uint32_t scale)
{
    const struct trace_settings *settings = settings_of(trace);
    trace->view = trace_view_of(trace->base.stream, scale, settings->timeline);
    ring_reader_init(&trace->reader, &trace->base, &trace->view.stream->ring, trace->view.ring_at,
                     stream_size(settings, scale));
    trace->base.has_timeline = settings->timeline;
    if (settings->timeline)
        trace->events_read = must_have(calloc(TRACE_CHUNKS, sizeof *trace->events_read));
}

static void adopt(struct collector *child)
{
    struct trace_collector *trace = (struct trace_collector *)child;
    trace->origin = ((const struct trace_collector *)child->origin)->origin;
    view_stream(trace, 1);
}

static perch_error *start(struct collector *collector)
{
    struct trace_collector *trace = (struct trace_collector *)collector;
    const struct trace_settings *settings = settings_of(trace);
    uint32_t scale;
    trace->origin = read_both_clocks();
    collector->slot_size = stream_size(settings, 1);
    perch_error *error = choose_scale(collector->pid, settings, &scale);
    if (error || (error = attach(trace, scale)))
        return error;
    view_stream(trace, scale);
    /* The rate is still rough, so the tool keeps a little more, and the writer has the last word.
     */
    double slow_ticks = (double)settings->slower_than_ns / measure_ns_per_tick(trace) * 0.99;
    trace->view.stream->slow_ticks = settings->slower_than_ns ? (uint64_t)slow_ticks + 1 : 0;
    if (collector->nursery)
        collector->nursery->slow_ticks = trace->view.stream->slow_ticks;
    if ((error = trace_patch_entries(trace)) || settings->allow_unmatched)
        return error;
    return trace_check_selection(trace,
                                 "--list shows the names, and --pending waits for a library");
}

static perch_error *stop(struct collector *collector)
{
    return patching_stop(collector, &((struct trace_collector *)collector)->patcher);
}

static perch_error *verdict(struct collector *collector)
{
    const struct trace_settings *settings = collector->setup->settings;
    if (!settings->allow_unmatched || collector->origin)
        return NULL;
    return trace_check_selection((struct trace_collector *)collector,
                                 "no library that it loaded meanwhile had one either");
}

static void save(struct collector *collector, bool last)
{
    struct trace_collector *trace = (struct trace_collector *)collector;
    trace->ns_per_tick = measure_ns_per_tick(trace);
    trace_save_totals(trace);
    trace_save_in_flight(trace);
    if (last && !collector->origin) {
        catalog_write_notes(&trace->view, collector);
        patching_write_notes(collector, &trace->patcher);
    }
}

static void release(struct collector *collector)
{
    struct trace_collector *trace = (struct trace_collector *)collector;
    table_free(&trace->functions);
    table_free(&trace->rows);
    table_free(&trace->site_rows);
    table_free(&trace->site_frames);
    table_free(&trace->patched);
    pattern_chooser_free(&trace->chooser);
    patcher_free(&trace->patcher);
    ring_reader_free(&trace->reader);
    free(trace->events_read);
}

const struct collector_kind trace_kind = {.name = "trace",
                                          .size = sizeof(struct trace_collector),
                                          .unwinds = true,
                                          .start = start,
                                          .stop = stop,
                                          .take = trace_take_callers,
                                          .close = trace_examine_in_flight,
                                          .copy = trace_copy_timeline,
                                          .save = save,
                                          .verdict = verdict,
                                          .release = release,
                                          .adopt = adopt,
                                          NURSERY_STEPS};
