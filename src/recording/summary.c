/* Processes and traced calls. */
#include "recording/summary.h"

#include <inttypes.h>
#include <stdio.h>

static void make_label(struct process_row *process, bool many_hosts)
{
    int used = process->rank < 0 ? 0 : sprintf(process->label, "rank %" PRId64 " (", process->rank);
    sprintf(process->label + used, "%.64s%spid %" PRId64 "%s", many_hosts ? process->host : "",
            many_hosts ? ", " : "", process->pid, used ? ")" : "");
}

void processes_load(struct processes *processes, struct recording *recording)
{
    *processes = (struct processes){0};
    bool many_hosts = db_run(recording, "SELECT count(DISTINCT host) > 1 FROM processes", "");
    sqlite3_stmt *row =
        db_query(recording,
                 "SELECT id, pid, rank, start_ns, duration_ns, pause_ns, interval, dropped, "
                 "has_timeline, complete, kind, engine, host, command FROM processes "
                 "WHERE id IN chosen ORDER BY rank IS NULL, rank, host, pid",
                 "");
    while (db_next(recording, row)) {
        struct process_row *process = MUST_APPEND(processes->items, processes->count);
        *process = (struct process_row){db_int(row, 0),   db_int(row, 1),   db_optional_int(row, 2),
                                        db_int(row, 3),   db_int(row, 4),   db_int(row, 5),
                                        db_int(row, 6),   db_int(row, 7),   db_int(row, 8),
                                        db_int(row, 9),   db_text(row, 10), db_text(row, 11),
                                        db_text(row, 12), db_text(row, 13), ""};
        make_label(process, many_hosts);
        table_add(&processes->index, (uint64_t)process->id)->value = processes->count - 1;
    }
}

void processes_free(struct processes *processes)
{
    for (struct process_row *row = processes->items;
         row && row < processes->items + processes->count; row++) {
        free(row->kind);
        free(row->engine);
        free(row->host);
        free(row->command);
    }
    free(processes->items);
    table_free(&processes->index);
}

const struct process_row *processes_find(const struct processes *processes, int64_t id)
{
    static const struct process_row unknown = {
        .rank = -1, .kind = "", .engine = "", .host = "", .command = "", .label = "?"};
    const struct entry *entry = table_find(&processes->index, (uint64_t)id);
    return entry ? &processes->items[entry->value] : &unknown;
}

size_t processes_of_kind(const struct processes *processes, const char *kind)
{
    size_t count = 0;
    for (size_t i = 0; i < processes->count; i++)
        count += strcmp(processes->items[i].kind, kind) == 0;
    return count;
}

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
    static const char *const queries[] = {BUCKETS("+process IN chosen"), BUCKETS("process = ?2"),
                                          BUCKETS("process = ?2 AND tid = ?3")};
    static const char *const types[] = {"i", "ii", "iii"};
    sqlite3_stmt *bucket = db_query(recording, queries[grouping], types[grouping], row->function,
                                    row->process, row->tid);
    while (db_next(recording, bucket))
        *MUST_APPEND(row->buckets, row->bucket_count) = (struct bucket){
            (double)db_int(bucket, 0), (double)db_int(bucket, 1), sqlite3_column_double(bucket, 2)};
    row->mean_ns = row->timed > 0 ? row->total_ns / row->timed : 0;
    row->p50_ns = percentile(row, 0.5);
    row->p99_ns = percentile(row, 0.99);
}

#define CALLS(keys)                                                                                \
    "SELECT function, c.process, c.tid, f.name, library, t.name, sum(calls), sum(timed), "         \
    "sum(total_ns), sum(self_ns), max(max_ns) FROM calls c JOIN functions f ON f.id = function "   \
    "LEFT JOIN threads t ON t.process = c.process AND t.tid = c.tid WHERE +c.process IN chosen "   \
    "GROUP BY " keys " ORDER BY 9 DESC, 7 DESC, 4, 2, 3 LIMIT ?"

void calls_each(struct recording *recording, enum grouping grouping, int64_t limit,
                call_row_handler *handle, void *context)
{
    static const char *const queries[] = {CALLS("function"), CALLS("function, c.process"),
                                          CALLS("function, c.process, c.tid")};
    sqlite3_stmt *sums = db_query(recording, queries[grouping], "i", limit);
    while (db_next(recording, sums)) {
        struct call_row row = {db_int(sums, 0),  db_int(sums, 1),           db_int(sums, 2),
                               db_text(sums, 3), db_text(sums, 4),          db_text(sums, 5),
                               db_int(sums, 6),  db_int(sums, 7),           db_int(sums, 8),
                               db_int(sums, 9),  .max_ns = db_int(sums, 10)};
        load_buckets(recording, grouping, &row);
        handle(context, &row);
        free(row.name);
        free(row.library);
        free(row.thread_name);
        free(row.buckets);
    }
}

sqlite3_stmt *calls_in_flight(struct recording *recording)
{
    return db_query(recording,
                    "SELECT i.process, i.tid, t.name, depth, f.name, "
                    "max(0, p.start_ns + p.duration_ns - i.start_ns), i.start_ns FROM in_flight i "
                    "JOIN processes p ON p.id = i.process JOIN functions f ON f.id = function "
                    "LEFT JOIN threads t ON t.process = i.process AND t.tid = i.tid "
                    "WHERE i.process IN chosen "
                    "ORDER BY min(i.start_ns) OVER (PARTITION BY i.process, i.tid), 1, 2, depth",
                    "");
}

bool calls_spread(struct recording *recording, const struct processes *processes, int64_t function,
                  struct spread *spread)
{
    int64_t ranked = processes->count > 1 && processes->items[1].rank >= 0;
    sqlite3_stmt *row =
        db_query(recording,
                 "SELECT p.id, coalesce(sum(total_ns), 0), count(*) OVER () FROM processes p "
                 "LEFT JOIN calls c ON function = ? AND c.process = p.id WHERE p.id IN chosen "
                 "AND kind = 'trace' AND (rank IS NOT NULL OR NOT ?) GROUP BY p.id ORDER BY 2, 1",
                 "ii", function, ranked);
    int64_t seen = 0;
    for (; db_next(recording, row); seen++) {
        spread->most = processes_find(processes, db_int(row, 0));
        spread->most_ns = db_int(row, 1);
        if (seen == 0) {
            spread->least = spread->most;
            spread->least_ns = spread->most_ns;
        }
        if (seen == db_int(row, 2) / 2)
            spread->median_ns = spread->most_ns;
    }
    return seen > 1;
}
