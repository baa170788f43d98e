/* Traced calls, by thread, so that the page can add them up for any selection. */
#include "report/html/moments.h"
#include "report/html/tree.h"

#include <math.h>

enum { MOST_ROWS = 60000, MOST_BUCKETS = 400000, MOST_SITES = 40000, MOST_SINGLE_CALLS = 5000 };
enum { BUCKETS_PER_DOUBLING = 8, DEEPEST_NESTING = 1024 };

struct calls {
    struct page *page;
    struct page_tree *tree;
    struct json *json;
    bool coarse; /* histograms have one bucket to each power of two */
    struct bucket *edges;
    size_t edge_count, row_count;
    struct table edge_index;
    struct table rows; /* from a process, thread and function to a row's position */
    struct table functions;
};

static uint64_t row_key(int64_t process, int64_t tid, int64_t function)
{
    return table_key(table_key((uint64_t)process, (uint64_t)tid), (uint64_t)function);
}

static size_t edge_of(struct calls *calls, struct bucket bucket)
{
    if (calls->coarse) {
        bucket.low_ns = exp2(floor(log2(fmax(bucket.low_ns, 1))));
        bucket.high_ns = 2 * bucket.low_ns;
    }
    struct entry *entry = table_add(
        &calls->edge_index, hash_bytes(HASH_SEED, &bucket.low_ns, sizeof bucket.low_ns) | 1);
    if (!entry->value) {
        *MUST_APPEND(calls->edges, calls->edge_count) = bucket;
        entry->value = calls->edge_count;
    }
    return entry->value - 1;
}

/* Pairs of a position among the edges, and a count. */
static void write_buckets(struct calls *calls, const struct call_row *row)
{
    json_open(calls->json, NULL, '[');
    for (size_t i = 0; i < row->bucket_count;) {
        size_t edge = edge_of(calls, row->buckets[i]);
        double count = 0;
        for (; i < row->bucket_count && edge_of(calls, row->buckets[i]) == edge; i++)
            count += row->buckets[i].count;
        json_cells(calls->json, "zd", edge, count);
    }
    json_close(calls->json, ']');
}

static void write_row(void *context, const struct call_row *row)
{
    struct calls *calls = context;
    size_t function = page_tree_function(calls->tree, row->name, row->library);
    table_add(&calls->functions, table_key((uint64_t)row->function, 0))->value = function;
    table_add(&calls->rows, row_key(row->process, row->tid, row->function))->value =
        ++calls->row_count;
    json_cells(calls->json, "zziiiiii",
               page_thread(calls->page, row->process, row->tid, row->thread_name), function,
               row->calls, row->timed, row->total_ns, row->self_ns, row->timed_ns, row->max_ns);
    write_buckets(calls, row);
}

static void write_totals(struct calls *calls)
{
    struct page *page = calls->page;
    struct recording *recording = page->report->recording;
    size_t room = page_room(page, MOST_ROWS);
    calls->coarse = db_run(recording, "SELECT count(*) FROM latencies", "") >
                    (int64_t)page_room(page, MOST_BUCKETS);
    json_open_table(calls->json, "calls",
                    "thread function calls timed total self timedTotal longest buckets");
    calls_each(recording, BY_THREAD, (int64_t)room, write_row, calls);
    json_close_table(calls->json);
    json_open_table(calls->json, "edges", "low high");
    for (size_t i = 0; i < calls->edge_count; i++)
        json_cells(calls->json, "dd", calls->edges[i].low_ns, calls->edges[i].high_ns);
    json_close_table(calls->json);
    if (calls->coarse)
        page_thinned(page, "trace: histograms have one bucket to each power of two, so p50 and p99 "
                           "are rough.");
    if (calls->row_count == room)
        page_thinned(page,
                     "trace: only the %zu pairs of a function and a thread with most time are "
                     "counted, so the totals of the briefest functions are too low.",
                     room);
}

static size_t stack_in(const struct calls *calls, sqlite3_stmt *row, int column)
{
    return page_tree_stack(calls->tree,
                           profile_frame_index(calls->tree->profile, db_int(row, column)));
}

/* The row begins with a process, a tid and the thread's name. */
static size_t thread_in(const struct calls *calls, sqlite3_stmt *row)
{
    AUTO_FREE char *name = db_text(row, 2);
    return page_thread(calls->page, db_int(row, 0), db_int(row, 1), name);
}

static void write_sites(struct calls *calls)
{
    struct recording *recording = calls->page->report->recording;
    size_t count = 0, room = page_room(calls->page, MOST_SITES);
    json_open_table(calls->json, "sites", "thread function node calls timed total longest");
    sqlite3_stmt *row = calls_by_thread_and_site(recording);
    while (db_next(recording, row)) {
        const struct entry *function =
            table_find(&calls->functions, table_key((uint64_t)db_int(row, 3), 0));
        if (function && count++ < room)
            json_cells(calls->json, "zzziiii", thread_in(calls, row), (size_t)function->value,
                       stack_in(calls, row, 4), db_int(row, 5), db_int(row, 6), db_int(row, 7),
                       db_int(row, 8));
    }
    json_close_table(calls->json);
    if (count > room)
        page_thinned(calls->page, "trace: the %zu briefest call sites count as other places.",
                     count - room);
}

/* Which columns of a query hold what. */
struct single_calls {
    const char *key, *title;
    int name, frame, start, duration;
};

static void write_single_calls(struct calls *calls, sqlite3_stmt *row, struct single_calls layout)
{
    struct page *page = calls->page;
    size_t count = 0;
    json_open_table(calls->json, layout.key, "thread function node start duration");
    while (db_next(page->report->recording, row)) {
        if (count++ >= MOST_SINGLE_CALLS)
            continue;
        AUTO_FREE char *name = db_text(row, layout.name);
        json_cells(calls->json, "zzzdi", thread_in(calls, row),
                   page_tree_function(calls->tree, name, ""), stack_in(calls, row, layout.frame),
                   page_time(page, db_int(row, layout.start)), db_int(row, layout.duration));
    }
    json_close_table(calls->json);
    if (count > MOST_SINGLE_CALLS)
        page_thinned(page, "trace: only the longest %d of %zu %s are listed.", MOST_SINGLE_CALLS,
                     count, layout.title);
}

enum { CALLS, TOTAL, SELF, TIMED_TOTAL };

/* The calls of one thread that have begun and not ended, outermost first. */
struct nesting {
    int64_t process, tid;
    struct {
        struct moment moment;
        double end;
    } open[DEEPEST_NESTING];
    size_t depth;
};

static void end_calls(struct nesting *nesting, struct moments *moments, double time)
{
    while (nesting->depth &&
           (nesting->open[nesting->depth - 1].end <= time || nesting->depth == DEEPEST_NESTING)) {
        const struct moment *moment = &nesting->open[--nesting->depth].moment;
        double bucket = log2(fmax((double)moment->longest, 1)) * BUCKETS_PER_DOUBLING;
        moments_add(moments, moment, (uint64_t)bucket);
    }
}

static void begin_call(struct nesting *nesting, struct moment moment, double start)
{
    for (size_t i = 0; i < nesting->depth; i++)
        if (nesting->open[i].moment.row == moment.row)
            moment.amounts[TOTAL] = 0;
    if (nesting->depth) {
        int64_t *self = &nesting->open[nesting->depth - 1].moment.amounts[SELF];
        *self = MAX(*self - moment.longest, 0);
    }
    nesting->open[nesting->depth].moment = moment;
    nesting->open[nesting->depth++].end = start + (double)moment.longest;
}

/* A call counts in the slot in which it began, as it does for --from and --to. */
static void write_timeline(struct calls *calls)
{
    struct page *page = calls->page;
    struct moments moments = {.amount_count = 4, .has_longest = true};
    AUTO_FREE struct nesting *nesting = must_have(calloc(1, sizeof *nesting));
    sqlite3_stmt *event = page->is_side ? NULL : calls_in_order(page->report->recording);
    while (event && db_next(page->report->recording, event)) {
        double start = page_time(page, db_int(event, 3));
        bool same = db_int(event, 0) == nesting->process && db_int(event, 1) == nesting->tid;
        end_calls(nesting, &moments, same ? start : INFINITY);
        nesting->process = db_int(event, 0);
        nesting->tid = db_int(event, 1);
        const struct entry *row =
            table_find(&calls->rows, row_key(nesting->process, nesting->tid, db_int(event, 2)));
        int64_t ns = MAX(db_int(event, 4), 0);
        if (row)
            begin_call(nesting,
                       (struct moment){(uint32_t)row->value - 1,
                                       (uint32_t)page_slot(page, start),
                                       {1, ns, ns, ns},
                                       ns},
                       start);
    }
    end_calls(nesting, &moments, INFINITY);
    moments_write(&moments, page, "trace", "calls total self timedTotal");
}

void page_write_calls(struct page *page, struct page_tree *tree)
{
    struct recording *recording = page->report->recording;
    struct calls calls = {.page = page, .tree = tree, .json = page->json};
    json_open(page->json, "trace", '{');
    write_totals(&calls);
    write_sites(&calls);
    write_single_calls(&calls, calls_slow(recording, true),
                       (struct single_calls){"slow", "slow calls", 3, 4, 5, 6});
    write_single_calls(&calls, calls_in_flight(recording),
                       (struct single_calls){"inFlight", "calls in flight", 4, 7, 6, 5});
    write_timeline(&calls);
    json_close(page->json, '}');
    free(calls.edges);
    table_free(&calls.edge_index);
    table_free(&calls.rows);
    table_free(&calls.functions);
}
