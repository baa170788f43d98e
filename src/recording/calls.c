/* The queries of summary.h about traced calls. */
#include "recording/summary.h"

static int64_t percentile(const struct call_row *row, double fraction)
{
    double all = 0;
    for (size_t i = 0; i < row->bucket_count; i++)
        all += row->buckets[i].count;
    double wanted = all * fraction;
    for (size_t i = 0; row->timed > 1 && i < row->bucket_count; i++) {
        const struct bucket *bucket = &row->buckets[i];
        if (bucket->count > 0 && wanted <= bucket->count) {
            double ns =
                bucket->low_ns + (bucket->high_ns - bucket->low_ns) * wanted / bucket->count;
            return ns >= 0 && ns < (double)row->max_ns ? (int64_t)ns : row->max_ns;
        }
        wanted -= bucket->count;
    }
    return row->max_ns;
}

#define BUCKETS(condition)                                                                         \
    "SELECT low_ns, max(high_ns), total(count) FROM calls c JOIN latencies l ON l.calls = c.id "   \
    "WHERE function = ?1 AND " condition " GROUP BY low_ns ORDER BY low_ns"

static void load_buckets(struct recording *recording, enum grouping grouping, struct call_row *row)
{
    static const char *const queries[] = {BUCKETS("1"), BUCKETS("process = ?2"),
                                          BUCKETS("process = ?2 AND tid = ?3")};
    static const char *const types[] = {"i", "ii", "iii"};
    sqlite3_stmt *bucket = db_query(recording, queries[grouping], types[grouping], row->function,
                                    row->process, row->tid);
    while (db_next(recording, bucket))
        *MUST_APPEND(row->buckets, row->bucket_count) = (struct bucket){
            (double)db_int(bucket, 0), (double)db_int(bucket, 1), sqlite3_column_double(bucket, 2)};
    row->mean_ns = row->timed > 0 ? row->timed_ns / row->timed : 0;
    row->p50_ns = percentile(row, 0.5);
    row->p99_ns = percentile(row, 0.99);
}

#define CALLS(keys)                                                                                \
    "SELECT function, c.process, c.tid, f.name, library, t.name, sum(calls), sum(timed), "         \
    "sum(total_ns), sum(self_ns), max(max_ns), sum(timed_ns) FROM calls c "                        \
    "JOIN functions f ON f.id = function "                                                         \
    "LEFT JOIN threads t ON t.process = c.process AND t.tid = c.tid "                              \
    "GROUP BY " keys " ORDER BY iif(?1, sum(calls), 0) DESC, iif(?2, f.name, ''), "                \
    "9 DESC, 7 DESC, 4, 2, 3 LIMIT ?3"

void calls_each(struct recording *recording, enum grouping grouping, int64_t limit,
                call_row_handler *handle, void *context)
{
    calls_each_in_order(recording, grouping, ORDER_USUAL, limit, handle, context);
}

void calls_each_in_order(struct recording *recording, enum grouping grouping, enum row_order order,
                         int64_t limit, call_row_handler *handle, void *context)
{
    static const char *const queries[] = {CALLS("function"), CALLS("function, c.process"),
                                          CALLS("function, c.process, c.tid")};
    sqlite3_stmt *sums =
        db_query(recording, queries[grouping], "iii", (int64_t)(order == ORDER_COUNT),
                 (int64_t)(order == ORDER_NAME), limit);
    while (db_next(recording, sums)) {
        struct call_row row = {db_int(sums, 0),
                               db_int(sums, 1),
                               db_int(sums, 2),
                               db_text(sums, 3),
                               db_text(sums, 4),
                               db_text(sums, 5),
                               db_int(sums, 6),
                               db_int(sums, 7),
                               db_int(sums, 8),
                               db_int(sums, 9),
                               .max_ns = db_int(sums, 10),
                               .timed_ns = db_int(sums, 11)};
        load_buckets(recording, grouping, &row);
        handle(context, &row);
        free(row.name);
        free(row.library);
        free(row.thread_name);
        free(row.buckets);
    }
}

sqlite3_stmt *calls_by_site(struct recording *recording)
{
    return db_query(
        recording,
        "WITH sites AS (SELECT function, frame, sum(calls) calls, sum(timed) timed, "
        "sum(total_ns) total, max(max_ns) longest FROM call_sites GROUP BY 1, 2), "
        "rest AS (SELECT function, NULL, sum(calls) left_over, max(0, sum(timed)), max(0, "
        "sum(total)), "
        "NULL FROM (SELECT function, calls, timed, total_ns total FROM calls UNION ALL "
        "SELECT function, -calls, -timed, -total FROM sites) GROUP BY 1 "
        "HAVING left_over > 0 AND EXISTS (SELECT 1 FROM call_sites)) "
        "SELECT name, frame, calls, timed, total, longest FROM (SELECT * FROM sites UNION ALL "
        "SELECT * FROM rest) JOIN functions f ON f.id = function ORDER BY 5 DESC, 3 DESC, 1, 2",
        "");
}

sqlite3_stmt *calls_by_thread_and_site(struct recording *recording)
{
    return db_query(recording,
                    "SELECT s.process, s.tid, t.name, function, frame, sum(calls), sum(timed), "
                    "sum(total_ns), max(max_ns) FROM call_sites s "
                    "LEFT JOIN threads t ON t.process = s.process AND t.tid = s.tid "
                    "GROUP BY 1, 2, 4, 5 ORDER BY 8 DESC",
                    "");
}

sqlite3_stmt *calls_in_order(struct recording *recording)
{
    return db_query(recording,
                    "SELECT process, tid, function, start_ns, duration_ns FROM events "
                    "ORDER BY 1, 2, 4, 5 DESC",
                    "");
}

sqlite3_stmt *calls_slow(struct recording *recording, bool returned)
{
    return db_query(recording,
                    "SELECT s.process, s.tid, t.name, f.name, frame, start_ns, duration_ns, "
                    "count(*) OVER () FROM slow_calls s JOIN functions f ON f.id = function "
                    "LEFT JOIN threads t ON t.process = s.process AND t.tid = s.tid "
                    "WHERE returned = ? ORDER BY duration_ns DESC, start_ns",
                    "i", (int64_t)returned);
}

bool calls_have_stacks(struct recording *recording, bool only_slow)
{
    return db_run(recording,
                  "SELECT EXISTS (SELECT 1 FROM slow_calls) OR "
                  "(NOT ? AND EXISTS (SELECT 1 FROM call_sites))",
                  "i", (int64_t)only_slow);
}

sqlite3_stmt *calls_in_flight(struct recording *recording)
{
    return db_query(recording,
                    "SELECT i.process, i.tid, t.name, depth, f.name, "
                    "max(0, p.start_ns + p.duration_ns - i.start_ns), i.start_ns, "
                    "iif(depth = max(depth) OVER thread, s.frame, NULL) FROM in_flight i "
                    "JOIN processes p ON p.id = i.process JOIN functions f ON f.id = i.function "
                    "LEFT JOIN threads t ON t.process = i.process AND t.tid = i.tid "
                    "LEFT JOIN (SELECT process, tid, frame FROM slow_calls WHERE NOT returned "
                    "GROUP BY 1, 2) s ON s.process = i.process AND s.tid = i.tid "
                    "WINDOW thread AS (PARTITION BY i.process, i.tid) "
                    "ORDER BY min(i.start_ns) OVER thread, 1, 2, depth",
                    "");
}

bool calls_spread(struct recording *recording, const struct processes *processes, int64_t function,
                  struct spread *spread)
{
    size_t ranks = 0;
    for (size_t i = 0; i < processes->count; i++)
        ranks += processes->items[i].kind_has_calls && processes->items[i].rank >= 0;
    sqlite3_stmt *row = db_query(recording,
                                 "SELECT p.id, coalesce(sum(total_ns), 0) FROM processes p "
                                 "LEFT JOIN calls c ON function = ? AND c.process = p.id "
                                 "GROUP BY p.id ORDER BY 2, 1",
                                 "i", function);
    AUTO_FREE int64_t *totals = NULL;
    size_t count = 0;
    while (db_next(recording, row)) {
        const struct process_row *process = processes_find(processes, db_int(row, 0));
        if (!process->kind_has_calls || (ranks > 1 && process->rank < 0))
            continue;
        if (!count)
            spread->least = process;
        spread->most = process;
        *MUST_APPEND(totals, count) = MAX(db_int(row, 1), 0);
    }
    if (count < 2)
        return false;
    int64_t below = totals[(count - 1) / 2], above = totals[count / 2];
    spread->least_ns = totals[0];
    spread->median_ns = below + (above - below) / 2;
    spread->others_median_ns =
        totals[count / 2] + (totals[(count + 1) / 2] - totals[count / 2]) / 2;
    spread->most_ns = totals[count - 1];
    return true;
}

/* In these, ranks wait for each other, so the one that spends least there is the late one. */
static bool is_waiting_call(const char *name)
{
    static const char *const parts[] = {"barrier", "allreduce", "allgather", "alltoall",
                                        "_wait",   "_recv",     "_sendrecv"};
    for (size_t i = 0; strcasestr(name, "mpi_") && i < COUNT_OF(parts); i++)
        if (strcasestr(name, parts[i]))
            return true;
    return false;
}

bool spread_shows_straggler(const struct spread *spread, const char *function)
{
    return is_waiting_call(function) &&
           spread->others_median_ns > spread->least->duration_ns / 20 &&
           spread->least_ns < spread->others_median_ns / 2;
}

sqlite3_stmt *calls_by_process(struct recording *recording)
{
    return db_query(
        recording,
        "SELECT p.id, coalesce(c.calls, 0), coalesce(c.self, 0) FROM processes p "
        "LEFT JOIN (SELECT process, sum(calls) calls, sum(self_ns) self FROM calls "
        "GROUP BY process) c ON c.process = p.id ORDER BY rank IS NULL, rank, host, pid",
        "");
}

bool calls_have_threads(struct recording *recording)
{
    return db_run(recording, "SELECT 1 FROM calls GROUP BY process HAVING count(DISTINCT tid) > 1",
                  "");
}
