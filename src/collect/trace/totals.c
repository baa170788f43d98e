/* Copies the tool's counters into the recording. Only what has changed is written. */
#include "collect/trace/catalog.h"
#include "collect/trace/tracer.h"

int64_t trace_function_id(struct trace_collector *trace, uint32_t number)
{
    number %= TRACE_FUNCTIONS;
    if (trace->base.origin)
        trace = (struct trace_collector *)trace->base.origin;
    struct entry *known = table_add(&trace->functions, number + 1);
    const struct patch *patch = known->value ? NULL : trace_patch_of(trace, number);
    if (patch) {
        known->value = (uint64_t)recording_function(trace->base.recording, patch->name,
                                                    trace->patcher.modules[patch->module].name);
    } else if (!known->value) {
        struct catalog_entry entry;
        size_t offset = (size_t)trace->view.stream->catalog_entry[number] - 1;
        bool named = catalog_read(&trace->view, &offset, &entry);
        known->value = (uint64_t)recording_function(
            trace->base.recording, named ? entry.name : "[unknown]", named ? entry.library : "");
    }
    return (int64_t)known->value;
}

int64_t trace_function_of_cell(struct trace_collector *trace, uint32_t cell)
{
    return trace_function_id(trace, trace->view.cells[cell % trace->view.cell_limit].function - 1);
}

/* So that sums over many rows cannot overflow, whatever the target has written. */
static int64_t bounded(uint64_t count)
{
    return (int64_t)(count & INT64_MAX >> 16);
}

static void save_cell(struct trace_collector *trace, uint64_t key, const struct trace_cell *cell)
{
    int64_t timed = 0;
    for (unsigned i = 0; i < TRACE_BUCKETS; i++)
        timed += bounded(cell->buckets[i]);
    struct entry *row = table_add(&trace->rows, key);
    if (!cell->function || row->extra == cell->calls + (uint64_t)timed)
        return;
    row->extra = cell->calls + (uint64_t)timed;
    struct latency_bucket buckets[TRACE_BUCKETS];
    struct call_totals totals = {.process = trace->base.process,
                                 .tid = collector_thread(&trace->base, cell->tid, true),
                                 .function = trace_function_id(trace, cell->function - 1),
                                 .calls = MAX(bounded(cell->calls), timed),
                                 .timed = timed,
                                 .total_ns = ticks_to_ns(trace, cell->total),
                                 .timed_ns = ticks_to_ns(trace, cell->sum),
                                 .self_ns = ticks_to_ns(trace, cell->self),
                                 .max_ns = ticks_to_ns(trace, cell->longest),
                                 .buckets = buckets};
    for (unsigned i = 0; i < TRACE_BUCKETS; i++)
        if (cell->buckets[i])
            buckets[totals.bucket_count++] = (struct latency_bucket){
                ticks_to_ns(trace, trace_bucket_start(i)),
                ticks_to_ns(trace, trace_bucket_start(i + 1)), bounded(cell->buckets[i])};
    row->value = (uint64_t)recording_set_calls(trace->base.recording, (int64_t)row->value, &totals);
}

static void save_site_cell(struct trace_collector *trace, uint32_t number)
{
    struct trace_site_cell site = trace->view.site_cells[number];
    const struct entry *frame = table_find(&trace->site_frames, number + 1);
    struct entry *row = table_add(&trace->site_rows, number + 1);
    if (!frame || row->extra == site.calls + site.timed)
        return;
    row->extra = site.calls + site.timed;
    struct site_totals totals = {
        .process = trace->base.process,
        .tid = collector_thread(&trace->base,
                                trace->view.cells[site.cell % trace->view.cell_limit].tid, true),
        .function = trace_function_of_cell(trace, site.cell),
        .frame = (int64_t)frame->value,
        .calls = bounded(MAX(site.calls, site.timed)),
        .timed = bounded(site.timed),
        .total_ns = ticks_to_ns(trace, site.total),
        .max_ns = ticks_to_ns(trace, site.longest)};
    row->value =
        (uint64_t)recording_set_call_site(trace->base.recording, (int64_t)row->value, &totals);
}

void trace_save_totals(struct trace_collector *trace)
{
    const struct trace_stream *stream = trace->view.stream;
    /* The parts come first, so that they never exceed the whole while the target goes on. */
    uint32_t claimed = stream->site_cell_count;
    for (uint32_t i = 0; i < MIN(claimed, trace->view.site_cell_limit); i++)
        save_site_cell(trace, i);
    claimed = stream->cell_count;
    for (uint32_t i = 0; i < MIN(claimed, trace->view.cell_limit); i++) {
        struct trace_cell cell;
        memcpy(&cell, &trace->view.cells[i], sizeof cell);
        save_cell(trace, i + 1, &cell);
    }
    for (uint32_t i = 0; stream->any_untimed && i < TRACE_FUNCTIONS; i++)
        if (stream->untimed[i])
            save_cell(trace, TRACE_CELLS + i + 1,
                      &(struct trace_cell){i + 1, 0, .calls = stream->untimed[i]});
}
