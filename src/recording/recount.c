/* Totals of traced calls for a stretch of time, worked out again from the timeline. */
#include "recording/internal.h"

#include <math.h>

enum { BUCKETS_PER_DOUBLING = 8, BUCKETS = 62 * BUCKETS_PER_DOUBLING, DEEPEST_NESTING = 1024 };

#define LONGEST_CALL (INT64_C(1) << 52)

struct counter {
    struct call_totals totals;
    int64_t buckets[BUCKETS];
    size_t open_calls;
};

struct thread_count {
    int64_t process, tid;
    struct table counters; /* by function */
    struct {
        struct counter *counter;
        double end;
    } open[DEEPEST_NESTING];
    size_t depth;
};

static int64_t bucket_start(unsigned bucket)
{
    return (int64_t)exp2((double)bucket / BUCKETS_PER_DOUBLING);
}

static void save_thread(struct recording *recording, struct thread_count *thread)
{
    for (size_t i = 0; i < thread->counters.capacity; i++) {
        struct counter *counter = (struct counter *)thread->counters.entries[i].value;
        if (!counter)
            continue;
        struct latency_bucket buckets[BUCKETS];
        for (unsigned j = 0; j < BUCKETS; j++)
            buckets[j] =
                (struct latency_bucket){bucket_start(j), bucket_start(j + 1), counter->buckets[j]};
        counter->totals.buckets = buckets;
        counter->totals.bucket_count = BUCKETS;
        counter->totals.self_ns = MAX(counter->totals.self_ns, 0);
        recording_set_calls(recording, 0, &counter->totals);
        free(counter);
    }
    table_free(&thread->counters);
    thread->depth = 0;
}

static struct counter *counter_of(struct thread_count *thread, int64_t function)
{
    struct entry *entry = table_add(&thread->counters, table_key((uint64_t)function, 0));
    if (!entry->value) {
        struct counter *counter = must_have(calloc(1, sizeof *counter));
        counter->totals = (struct call_totals){
            .process = thread->process, .tid = thread->tid, .function = function};
        entry->value = (uintptr_t)counter;
    }
    return (struct counter *)entry->value;
}

/* Calls come in the order of their starts, so those still open are this one's callers. */
static void count_call(struct thread_count *thread, struct counter *counter, double start,
                       int64_t duration)
{
    while (thread->depth && thread->open[thread->depth - 1].end <= start)
        thread->open[--thread->depth].counter->open_calls--;
    struct call_totals *totals = &counter->totals;
    totals->timed++;
    totals->timed_ns = add_or_saturate(totals->timed_ns, duration);
    totals->total_ns = add_or_saturate(totals->total_ns, counter->open_calls ? 0 : duration);
    totals->self_ns = add_or_saturate(totals->self_ns, duration);
    totals->max_ns = MAX(totals->max_ns, duration);
    counter->buckets[(size_t)(log2((double)MAX(duration, 1)) * BUCKETS_PER_DOUBLING)]++;
    if (thread->depth) {
        struct call_totals *caller = &thread->open[thread->depth - 1].counter->totals;
        caller->self_ns = add_or_saturate(caller->self_ns, -duration);
    }
    if (thread->depth < DEEPEST_NESTING) {
        thread->open[thread->depth].counter = counter;
        thread->open[thread->depth++].end = start + (double)duration;
        counter->open_calls++;
    }
}

void recount_calls(struct recording *recording, int64_t last_before)
{
    AUTO_FREE struct thread_count *thread = must_have(calloc(1, sizeof *thread));
    sqlite3_stmt *row = db_query(
        recording,
        "SELECT process, tid, function, e.start_ns - p.start_ns, e.duration_ns FROM (SELECT * FROM "
        "events UNION ALL SELECT process, tid, function, start_ns, NULL FROM in_flight) e "
        "JOIN processes p ON p.id = process WHERE process > ? AND has_timeline AND e.start_ns >= "
        "p.start_ns "
        "ORDER BY 1, 2, 4, 5 DESC",
        "i", last_before);
    while (db_next(recording, row)) {
        if (db_int(row, 0) != thread->process || db_int(row, 1) != thread->tid) {
            save_thread(recording, thread);
            thread->process = db_int(row, 0);
            thread->tid = db_int(row, 1);
        }
        struct counter *counter = counter_of(thread, db_int(row, 2));
        counter->totals.calls++;
        if (db_optional_int(row, 4) >= 0)
            count_call(thread, counter, sqlite3_column_double(row, 3),
                       MIN(db_int(row, 4), LONGEST_CALL));
    }
    save_thread(recording, thread);
    db_run(recording,
           "INSERT INTO notes SELECT id, 'these counts come from the timeline, so they lack the "
           "events that it dropped' FROM processes WHERE id > ? AND has_timeline AND dropped",
           "i", last_before);
    db_run(recording,
           "INSERT INTO notes SELECT DISTINCT id, 'without --timeline only the slow calls have "
           "times, so this selection has no totals' FROM processes JOIN slow_calls ON process = id "
           "WHERE id > ? AND NOT has_timeline",
           "i", last_before);
}
