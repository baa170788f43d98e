#include "recording/merge.h"

#include "recording/importer.h"
#include "recording/internal.h"
#include "recording/kinds.h"

struct merge {
    struct recording *into, *from;
    const struct selection *selection;
    struct importer importer;
    struct table processes, calls, samples; /* from the old id to the new */
    struct table threads;                   /* those selected, and their processes with tid -1 */
    int64_t least_process, most_process;    /* of the old ids */
    int64_t from_ns, to_ns;
};

/*
 * `columns` has a letter for each. '.' is copied. 'p', 'c' and 's' are the id of a process, a row
 * of calls and a sample, and 't' is a thread of the process before it: without these, the row is
 * left out. 'u', 'f' and 'w' are a function, a frame and a wait. A capital is the row's own id.
 * ?1 and ?2 bound the processes' ids, and ?3 and ?4 the time.
 */
struct copy {
    const char *columns, *select, *insert;
};

#define OF_PROCESSES " WHERE process BETWEEN ?1 AND ?2"
#define IN_WINDOW(time) " AND " time " >= ?3 AND " time " < ?4"
#define OVERLAPS "time_ns < ?4 AND time_ns + max(span_ns, 1) > ?3"
#define OVERLAP "(min(time_ns + span_ns, ?4) - max(time_ns, ?3))"
#define SHARE(field) field " * iif(" OVERLAP " < span_ns, 1.0 * " OVERLAP " / span_ns, 1)"
#define INSERT_SAMPLE "INSERT INTO samples VALUES (?,?,?,?,?,?,?,?,?,?,?,?)"

static const struct copy lists[] = {
    {"ptuf...",
     "SELECT process, tid, function, frame, start_ns, duration_ns, returned FROM "
     "slow_calls" OF_PROCESSES " AND start_ns < ?4 AND start_ns + duration_ns >= ?3",
     "INSERT INTO slow_calls VALUES (?,?,?,?,?,?,?)"},
    {"p.", "SELECT process, text FROM notes" OF_PROCESSES, "INSERT INTO notes VALUES (?,?)"},
    {"pt.", "SELECT process, tid, name FROM threads" OF_PROCESSES,
     "INSERT INTO threads VALUES (?,?,?)"},
    {"pt.u.",
     "SELECT process, tid, depth, function, start_ns FROM in_flight" OF_PROCESSES
     " AND start_ns < ?4",
     "INSERT INTO in_flight VALUES (?,?,?,?,?)"},
    {"p..", "SELECT process, time_ns, live_bytes FROM heap_sizes" OF_PROCESSES IN_WINDOW("time_ns"),
     "INSERT INTO heap_sizes VALUES (?,?,?)"},
    {"p....",
     "SELECT process, name, unit, time_ns, value FROM readings" OF_PROCESSES IN_WINDOW("time_ns"),
     "INSERT INTO readings VALUES (?,?,?,?,?)"},
};

static const struct copy whole_totals[] = {
    {"Cptu......",
     "SELECT id, process, tid, function, calls, timed, total_ns, self_ns, max_ns, timed_ns "
     "FROM calls" OF_PROCESSES,
     "INSERT INTO calls VALUES (?,?,?,?,?,?,?,?,?,?)"},
    {"ptuf....",
     "SELECT process, tid, function, frame, calls, timed, total_ns, max_ns FROM "
     "call_sites" OF_PROCESSES,
     "INSERT INTO call_sites VALUES (NULL,?,?,?,?,?,?,?,?)"},
    {"c...",
     "SELECT l.calls, low_ns, high_ns, count FROM calls c "
     "CROSS JOIN latencies l ON l.calls = c.id" OF_PROCESSES,
     "INSERT INTO latencies VALUES (?,?,?,?)"},
    {"Sptf.....w..",
     "SELECT id, process, tid, frame, count, weight, live_count, live_weight, state, wait, "
     "holds_gil, unmoved FROM samples" OF_PROCESSES,
     INSERT_SAMPLE},
};

#define TOTAL(field) "round(total(" SHARE(field) "))"

static const struct copy samples_in_window = {
    "Sptf.....w..",
    "SELECT s.id, process, tid, frame, " TOTAL("t.count") ", " TOTAL(
        "coalesce(t.weight, t.count * "
        "interval)") ", " TOTAL("t.live_count") ", " TOTAL("t.live_weight") ", state, wait, "
                                                                            "holds_gil, unmoved "
                                                                            "FROM "
                                                                            "sample_times t "
                                                                            "CROSS JOIN samples s "
                                                                            "ON s.id = sample "
                                                                            "CROSS "
                                                                            "JOIN processes p ON "
                                                                            "p.id = "
                                                                            "process" OF_PROCESSES
                                                                            " AND " OVERLAPS
                                                                            " GROUP BY s.id",
    INSERT_SAMPLE};

static const struct copy sample_times = {
    "s......",
    "SELECT sample, max(time_ns, ?3), " OVERLAP
    ", " SHARE("t.count") ", " SHARE("t.weight") ", " SHARE("t.live_count") ", " SHARE(
        "t.live_weight") " FROM sample_times t "
                         "JOIN samples s ON s.id = sample" OF_PROCESSES " AND " OVERLAPS,
    "INSERT INTO sample_times VALUES (NULL,?,?,?,?,?,?,?)"};

static const struct copy events = {
    "ptu..",
    "SELECT process, tid, function, start_ns, duration_ns FROM events" OF_PROCESSES IN_WINDOW(
        "start_ns"),
    "INSERT INTO events VALUES (?,?,?,?,?)"};

static uint64_t id_key(int64_t id)
{
    return table_key((uint64_t)id, 0);
}

static bool has_thread(const struct merge *merge, int64_t process, int64_t tid)
{
    return !merge->selection->thread_count ||
           table_find(&merge->threads, table_key((uint64_t)process, (uint64_t)tid));
}

static struct table *ids_of(struct merge *merge, char letter)
{
    return letter == 'p'                    ? &merge->processes
           : letter == 'c' || letter == 'C' ? &merge->calls
                                            : &merge->samples;
}

/* False if the row is to be left out. */
static bool bind_column(struct merge *merge, sqlite3_stmt *insert, sqlite3_stmt *row, int i,
                        char letter)
{
    int64_t value = letter == '.' ? 0 : db_int(row, i);
    if (letter == '.') {
        sqlite3_bind_value(insert, i + 1, sqlite3_column_value(row, i));
        return true;
    }
    if (letter == 'C' || letter == 'S' || (letter == 'w' && !value)) {
        sqlite3_bind_null(insert, i + 1);
        return true;
    }
    if (letter == 't' && !has_thread(merge, db_int(row, i - 1), value))
        return false;
    if (letter == 'p' || letter == 'c' || letter == 's') {
        const struct entry *entry = table_find(ids_of(merge, letter), id_key(value));
        if (!entry)
            return false;
        value = (int64_t)entry->value;
    }
    sqlite3_bind_int64(insert, i + 1,
                       letter == 'u'   ? import_function(&merge->importer, value)
                       : letter == 'f' ? import_frame(&merge->importer, value)
                       : letter == 'w' ? import_wait(&merge->importer, value)
                                       : value);
    return true;
}

static void copy_rows(struct merge *merge, const struct copy *copy)
{
    sqlite3_stmt *row = db_query(merge->from, copy->select, "iiii", merge->least_process,
                                 merge->most_process, merge->from_ns, merge->to_ns);
    while (!merge->into->error && db_next(merge->from, row)) {
        sqlite3_stmt *insert = db_query(merge->into, copy->insert, "");
        int bound = 0;
        while (copy->columns[bound] && bind_column(merge, insert, row, bound, copy->columns[bound]))
            bound++;
        if (copy->columns[bound])
            continue;
        db_next(merge->into, insert);
        if (copy->columns[0] == 'C' || copy->columns[0] == 'S')
            table_add(ids_of(merge, copy->columns[0]), id_key(db_int(row, 0)))->value =
                (uint64_t)sqlite3_last_insert_rowid(merge->into->db);
    }
}

/* A thread that ended before its name was read has samples or calls, but no row of its own. */
static void find_threads(struct merge *merge)
{
    sqlite3_stmt *row = db_query(merge->from,
                                 "SELECT process, tid, name FROM threads "
                                 "UNION SELECT process, tid, NULL FROM samples "
                                 "UNION SELECT process, tid, NULL FROM calls",
                                 "");
    while (db_next(merge->from, row)) {
        if (selection_has_thread(merge->selection, db_int(row, 1), db_raw_text(row, 2))) {
            table_add(&merge->threads,
                      table_key((uint64_t)db_int(row, 0), (uint64_t)db_int(row, 1)));
            table_add(&merge->threads, table_key((uint64_t)db_int(row, 0), (uint64_t)-1));
        }
    }
}

/* A glob easily takes in the result of an earlier merge. */
static bool is_known(struct merge *merge, sqlite3_stmt *process, int64_t last_before)
{
    return db_run(merge->into,
                  "SELECT 1 FROM processes WHERE start_ns = ? AND pid = ? AND host = ? "
                  "AND kind = ? AND +id <= ?",
                  "iitti", db_int(process, 7), db_int(process, 4), db_raw_text(process, 3),
                  db_raw_text(process, 1), last_before);
}

static void copy_processes(struct merge *merge, int64_t last_before)
{
    const struct numbers *wanted = &merge->selection->processes;
    struct number_range ids =
        wanted->count == 1 ? *wanted->items : (struct number_range){INT64_MIN, INT64_MAX};
    sqlite3_stmt *row = db_query(
        merge->from,
        "SELECT id, kind, engine, host, pid, rank, command, max(start_ns, ?3), "
        "min(start_ns + duration_ns, ?4) - max(start_ns, ?3), pause_ns, interval, has_timeline, "
        "dropped, complete, parent_pid, program, force, iif(end_ns <= ?4, ended_by, NULL), "
        "iif(end_ns <= ?4, end_ns, NULL), has_sample_times FROM processes "
        "WHERE id BETWEEN ?1 AND ?2 AND start_ns < ?4 AND start_ns + duration_ns >= ?3",
        "iiii", ids.first, ids.last, merge->from_ns, merge->to_ns);
    while (db_next(merge->from, row)) {
        int64_t id = db_int(row, 0);
        if (!selection_has_process(merge->selection, id, db_int(row, 4), db_optional_int(row, 5)) ||
            !has_thread(merge, id, -1) || is_known(merge, row, last_before))
            continue;
        sqlite3_stmt *insert = db_query(
            merge->into,
            "INSERT INTO processes VALUES (NULL,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)", "");
        for (int i = 1; i < sqlite3_column_count(row); i++)
            sqlite3_bind_value(insert, i, sqlite3_column_value(row, i));
        db_next(merge->into, insert);
        table_add(&merge->processes, id_key(id))->value =
            (uint64_t)sqlite3_last_insert_rowid(merge->into->db);
        merge->least_process = MIN(merge->least_process, id);
        merge->most_process = MAX(merge->most_process, id);
    }
}

static void copy_kinds(struct merge *merge)
{
    struct kind kinds[MOST_KINDS];
    for (size_t i = kinds_load(merge->from, kinds); i-- > 0;)
        kind_save(merge->into, &kinds[i]);
}

perch_error *recording_merge(struct recording *into, struct recording *from,
                             const struct selection *selection)
{
    struct merge merge = {.into = into,
                          .from = from,
                          .selection = selection,
                          .importer = {.into = into, .from = from},
                          .least_process = INT64_MAX,
                          .most_process = INT64_MIN,
                          .from_ns = selection->from_ns ? selection->from_ns : INT64_MIN,
                          .to_ns = selection->to_ns ? selection->to_ns : INT64_MAX};
    bool timed = selection_has_times(selection);
    int64_t last_before = db_run(into, "SELECT max(id) FROM processes", "");
    db_script(into,
              "CREATE INDEX IF NOT EXISTS processes_by_start ON processes (start_ns, pid, host)");
    if (selection->thread_count)
        find_threads(&merge);
    copy_kinds(&merge);
    copy_processes(&merge, last_before);
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        copy_rows(&merge, &lists[i]);
    for (size_t i = 0; !timed && i < COUNT_OF(whole_totals); i++)
        copy_rows(&merge, &whole_totals[i]);
    if (timed)
        copy_rows(&merge, &samples_in_window);
    /* Whether waits were at the same time decides whether they are a deadlock. */
    if (!selection->without_events ||
        db_run(from, "SELECT count(*) FROM processes WHERE kind IN ('wall', 'why')", ""))
        copy_rows(&merge, &sample_times);
    if (timed || !selection->without_events)
        copy_rows(&merge, &events);
    if (timed)
        recount_calls(into, last_before);
    importer_free(&merge.importer);
    table_free(&merge.processes);
    table_free(&merge.calls);
    table_free(&merge.samples);
    table_free(&merge.threads);
    return error_first(recording_status(from), recording_status(into));
}

void recording_index_by_process(struct recording *recording)
{
    db_script(recording, "CREATE INDEX notes_by_process ON notes (process);"
                         "CREATE INDEX readings_by_process ON readings (process);"
                         "CREATE INDEX calls_by_process ON calls (process);"
                         "CREATE INDEX sites_by_process ON call_sites (process);"
                         "CREATE INDEX slow_calls_by_process ON slow_calls (process);"
                         "CREATE INDEX events_by_process ON events (process);"
                         "CREATE INDEX samples_by_process ON samples (process);"
                         "CREATE INDEX times_by_sample ON sample_times (sample);"
                         "CREATE INDEX heap_sizes_by_process ON heap_sizes (process)");
}
