/* Reads the trace tool's counters, calls in flight and timeline. */
#include "collect/trace/trace.h"

#include "collect/buffer_size.h"
#include "collect/trace/catalog.h"
#include "collect/trace/frames.h"

/* With its own commits in between, a drain cannot put off a save or a Ctrl-C for long. */
enum { CHUNKS_PER_DRAIN = 64, EVENTS_PER_INSERT = 16 };

struct instant {
    uint64_t ticks, ns;
};

struct trace_collector {
    struct collector base;
    struct trace_view view;
    struct instant origin;
    double ns_per_tick;
    struct table functions; /* from the tool's number, plus one, to the recording's */
    struct table rows;      /* from a cell or a function's untimed count to its row and progress */
    uint16_t *events_read;  /* of each chunk */
    uint32_t next_chunk;
};

/* The cycle counter is the same on every processor, and so for the target and us. */
static struct instant read_both_clocks(void)
{
    struct instant best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int attempt = 0; attempt < 5; attempt++) {
        uint64_t before = machine_ticks(), ns = now_ns(), width = machine_ticks() - before;
        if (width < narrowest)
            best = (struct instant){before + width / 2, ns};
        narrowest = MIN(narrowest, width);
    }
    return best;
}

static void calibrate(struct trace_collector *trace)
{
    struct instant now = read_both_clocks();
    trace->ns_per_tick =
        (double)(now.ns - trace->origin.ns) / (double)(now.ticks - trace->origin.ticks + 1);
}

static int64_t to_ns(const struct trace_collector *trace, uint64_t ticks)
{
    return (int64_t)MIN((double)ticks * trace->ns_per_tick + 0.5, 0x1p61);
}

static uint64_t to_unix_time(const struct trace_collector *trace, uint64_t ticks)
{
    uint64_t since = ticks > trace->origin.ticks ? ticks - trace->origin.ticks : 0;
    return (uint64_t)collector_unix_time(&trace->base,
                                         trace->origin.ns + (uint64_t)to_ns(trace, since));
}

/* The largest that the target has room for. */
static perch_error *choose_scale(pid_t pid, bool timeline, uint32_t *scale)
{
    size_t room = 0, least = trace_view_of(NULL, 1, timeline).size;
    perch_error *error = buffer_size_for(pid, least, SIZE_MAX / 2, &room);
    for (*scale = TRACE_FULL_SCALE;
         *scale > 1 && trace_view_of(NULL, *scale, timeline).size > room;)
        --*scale;
    return error;
}

static perch_error *start(struct collector *collector)
{
    struct trace_collector *trace = (struct trace_collector *)collector;
    const struct trace_settings *settings = collector->setup->settings;
    char patterns[TRACE_PATTERN_BYTES + 16], *end = stpcpy(patterns, "patterns=");
    for (const char *const *pattern = settings->patterns; pattern && *pattern; pattern++)
        end = stpcpy(stpcpy(end, *pattern), "\n");
    uint32_t scale;
    perch_error *error = choose_scale(collector->pid, settings->timeline, &scale);
    if (error)
        return error;
    char scale_option[32];
    snprintf(scale_option, sizeof scale_option, "scale=%u", scale);
    const char *options[] = {patterns, scale_option, settings->list ? "list=1" : "list=0",
                             settings->timeline ? "timeline=1" : "timeline=0", NULL};
    trace->origin = read_both_clocks();
    error = collector_attach(collector, "trace",
                             trace_view_of(NULL, scale, settings->timeline).size, options);
    if (error)
        return error;
    trace->view = trace_view_of(collector->attachment->stream, scale, settings->timeline);
    collector->has_timeline = settings->timeline;
    if (settings->timeline)
        trace->events_read = must_have(calloc(TRACE_CHUNKS, sizeof *trace->events_read));
    if (settings->allow_unmatched)
        return NULL;
    return catalog_check(&trace->view, collector->pid, settings->patterns,
                         "--list shows the names, and --pending waits for a library");
}

static perch_error *verdict(struct collector *collector)
{
    const struct trace_settings *settings = collector->setup->settings;
    if (!settings->allow_unmatched)
        return NULL;
    return catalog_check(&((struct trace_collector *)collector)->view, collector->pid,
                         settings->patterns, "no library that it loaded meanwhile had one either");
}

static int64_t function_id(struct trace_collector *trace, uint32_t number)
{
    number %= TRACE_FUNCTIONS;
    struct entry *known = table_add(&trace->functions, number + 1);
    if (!known->value) {
        struct catalog_entry entry;
        size_t offset = (size_t)trace->view.stream->catalog_entry[number] - 1;
        bool named = catalog_read(&trace->view, &offset, &entry);
        known->value = (uint64_t)recording_function(
            trace->base.recording, named ? entry.name : "[unknown]", named ? entry.library : "");
    }
    return (int64_t)known->value;
}

#define EVENT "(?1,?2,?,?,?)"
#define FOUR_EVENTS EVENT "," EVENT "," EVENT "," EVENT

/* Several rows to a statement go in twice as fast. */
static void insert_events(struct trace_collector *trace, pid_t tid,
                          const struct trace_event *events, size_t count)
{
    static const char one[] = "INSERT INTO events VALUES " EVENT;
    static const char many[] =
        "INSERT INTO events VALUES " FOUR_EVENTS "," FOUR_EVENTS "," FOUR_EVENTS "," FOUR_EVENTS;
    struct recording *recording = trace->base.recording;
    while (count) {
        int batch = count >= EVENTS_PER_INSERT ? EVENTS_PER_INSERT : 1;
        sqlite3_stmt *insert =
            db_query(recording, batch > 1 ? many : one, "ii", trace->base.process, (int64_t)tid);
        for (int i = 0; insert && i < batch; i++) {
            struct trace_event event = events[i];
            sqlite3_bind_int64(insert, 3 + 3 * i, function_id(trace, event.function));
            sqlite3_bind_int64(insert, 4 + 3 * i, (int64_t)to_unix_time(trace, event.start));
            sqlite3_bind_int64(insert, 5 + 3 * i, to_ns(trace, event.ticks));
        }
        db_next(recording, insert);
        events += batch;
        count -= (size_t)batch;
    }
}

static bool drain_chunk(struct trace_collector *trace, uint32_t index)
{
    struct trace_chunk *chunk = &trace->view.stream->chunks[index];
    uint32_t state = atomic_load(&chunk->state), claimed = atomic_load(&chunk->count);
    uint32_t count = MIN(claimed, TRACE_CHUNK_EVENTS), done = trace->events_read[index];
    if (count > done)
        insert_events(trace, collector_thread(&trace->base, chunk->tid, true),
                      trace->view.events[index] + done, count - done);
    trace->events_read[index] = (uint16_t)(state == CHUNK_FULL ? 0 : count);
    if (state == CHUNK_FULL) {
        atomic_store(&chunk->count, 0);
        atomic_store(&chunk->state, CHUNK_FREE);
    }
    return state == CHUNK_FULL;
}

static bool drain(struct collector *collector)
{
    struct trace_collector *trace = (struct trace_collector *)collector;
    if (!trace->events_read)
        return false;
    calibrate(trace);
    unsigned full = 0;
    for (uint32_t seen = 0; seen < trace->view.chunk_limit && full < CHUNKS_PER_DRAIN; seen++)
        full += drain_chunk(trace, trace->next_chunk++ % trace->view.chunk_limit);
    return full == CHUNKS_PER_DRAIN;
}

static void save_latencies(struct trace_collector *trace, int64_t row,
                           const struct trace_cell *cell)
{
    struct recording *recording = trace->base.recording;
    db_run(recording, "DELETE FROM latencies WHERE calls = ?", "i", row);
    for (unsigned i = 0; i < TRACE_BUCKETS; i++)
        if (cell->buckets[i])
            db_run(recording,
                   "INSERT INTO latencies VALUES (?1,?2,?3,?4) ON CONFLICT (calls, low_ns) "
                   "DO UPDATE SET high_ns = ?3, count = count + ?4",
                   "iiii", row, to_ns(trace, trace_bucket_start(i)),
                   to_ns(trace, trace_bucket_start(i + 1)), cell->buckets[i] & INT64_MAX >> 16);
}

/* Only what has changed since the last save is written. */
static void save_cell(struct trace_collector *trace, uint64_t key, const struct trace_cell *cell)
{
    uint64_t timed = 0;
    for (unsigned i = 0; i < TRACE_BUCKETS; i++)
        timed += cell->buckets[i];
    struct entry *row = table_add(&trace->rows, key);
    if (!cell->function || row->extra == cell->calls + timed)
        return;
    row->extra = cell->calls + timed;
    row->value = (uint64_t)db_run(
        trace->base.recording, "INSERT OR REPLACE INTO calls VALUES (?,?,?,?,?,?,?,?,?,?7)",
        "niiiiiiii", row->value ? (int64_t)row->value : -1, trace->base.process,
        (int64_t)collector_thread(&trace->base, cell->tid, true),
        function_id(trace, cell->function - 1), MAX(cell->calls, timed), timed,
        to_ns(trace, cell->total), to_ns(trace, cell->self), to_ns(trace, cell->longest));
    save_latencies(trace, (int64_t)row->value, cell);
}

static void save_thread(struct trace_collector *trace, const struct trace_thread *thread,
                        bool ended)
{
    uint32_t claimed = thread->depth;
    pid_t tid = claimed ? collector_thread(&trace->base, thread->tid, true) : 0;
    struct task_stat stat;
    /* A thread that was cancelled inside a call has left its frames behind. */
    if (!tid || (!ended && !procfs_stat(tid, &stat)))
        return;
    int64_t depth = 0;
    for (uint32_t i = 0; i < MIN(claimed, TRACE_DEPTH); i++) {
        struct trace_frame frame = thread->frames[i];
        if (!frame.left)
            db_run(trace->base.recording, "INSERT INTO in_flight VALUES (?,?,?,?,?)", "iiiii",
                   trace->base.process, (int64_t)tid, depth++,
                   function_id(trace,
                               trace->view.cells[frame.cell % trace->view.cell_limit].function - 1),
                   to_unix_time(trace, frame.start));
    }
}

static void save_in_flight(struct trace_collector *trace)
{
    const struct trace_stream *stream = trace->view.stream;
    bool ended = !error_discard(process_check(&trace->base.attachment->target.process));
    db_run(trace->base.recording, "DELETE FROM in_flight WHERE process = ?", "i",
           trace->base.process);
    uint32_t claimed = stream->thread_count;
    for (uint32_t i = 0; i < MIN(claimed, trace->view.thread_limit); i++)
        save_thread(trace, &trace->view.threads[i], ended);
}

static void save(struct collector *collector, bool last)
{
    struct trace_collector *trace = (struct trace_collector *)collector;
    const struct trace_stream *stream = trace->view.stream;
    calibrate(trace);
    uint32_t claimed = stream->cell_count;
    for (uint32_t i = 0; i < MIN(claimed, trace->view.cell_limit); i++) {
        struct trace_cell cell;
        memcpy(&cell, &trace->view.cells[i], sizeof cell);
        save_cell(trace, i + 1, &cell);
    }
    for (uint32_t i = 0; stream->any_untimed && i < TRACE_FUNCTIONS; i++)
        if (stream->untimed[i])
            save_cell(trace, TRACE_CELLS + i + 1,
                      &(struct trace_cell){i + 1, 0, .calls = stream->untimed[i]});
    save_in_flight(trace);
    collector->dropped = stream->dropped_events;
    if (last)
        catalog_write_notes(&trace->view, collector);
}

static void close_window(struct collector *collector)
{
    trace_frames_mark_left(&((struct trace_collector *)collector)->view,
                           &collector->attachment->target.process);
}

void trace_print_catalog(struct collector *collector, FILE *file)
{
    catalog_print(&((struct trace_collector *)collector)->view, file);
}

static void release(struct collector *collector)
{
    struct trace_collector *trace = (struct trace_collector *)collector;
    table_free(&trace->functions);
    table_free(&trace->rows);
    free(trace->events_read);
}

const struct collector_kind trace_kind = {.name = "trace",
                                          .size = sizeof(struct trace_collector),
                                          .start = start,
                                          .close = close_window,
                                          .copy = drain,
                                          .save = save,
                                          .verdict = verdict,
                                          .release = release};
