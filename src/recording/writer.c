/* The rows that go straight into their tables: processes, threads, curves and traced calls. */
#include "recording/internal.h"

#include "recording/kinds.h"

enum { EVENTS_PER_INSERT = 16 };

int64_t recording_add_process(struct recording *recording, const struct process_start *start)
{
    const struct kind *kind = kind_named(start->kind);
    if (kind)
        kind_save(recording, kind);
    names_count_process(recording);
    return db_run(recording,
                  "INSERT INTO processes VALUES (NULL,?,coalesce(?,''),coalesce(?,''),?,?,"
                  "coalesce(?,''),?,0,?,?,?,0,0,?,?,?,NULL,NULL,?)",
                  "tttintiiiiztti", start->kind, start->engine, start->host, start->pid,
                  start->rank, start->command, start->start_ns, start->pause_ns, start->interval,
                  (int64_t)start->has_timeline, start->parent_pid, start->program,
                  force_words[start->force], (int64_t)(kind && kind->metric_count));
}

void recording_update_process(struct recording *recording, int64_t process,
                              const struct process_progress *progress)
{
    sqlite3_stmt *row =
        db_query(recording, "SELECT force FROM processes WHERE id = ?", "i", process);
    enum force force = db_next(recording, row) ? db_term(row, 0, force_words, FORCES) : 0;
    sqlite3_reset(row);
    db_run(recording,
           "UPDATE processes SET duration_ns = ?1, dropped = ?2, complete = ?3, ended_by = ?4, "
           "end_ns = iif(?4 IS NULL, NULL, start_ns + ?1), force = ?5, "
           "pause_ns = max(pause_ns, ?6) WHERE id = ?7",
           "iiittii", progress->duration_ns, progress->dropped, (int64_t)progress->complete,
           end_words[progress->end], force_words[MAX(force, progress->force)], progress->pause_ns,
           process);
}

void recording_set_engine(struct recording *recording, int64_t process, const char *engine)
{
    db_run(recording, "UPDATE processes SET engine = ? WHERE id = ?", "ti", engine, process);
}

void recording_name_thread(struct recording *recording, int64_t process, int64_t tid,
                           const char *name)
{
    db_run(recording, "INSERT OR REPLACE INTO threads VALUES (?,?,?)", "iit", process, tid,
           name ? name : "");
}

void recording_add_note(struct recording *recording, int64_t process, const char *text)
{
    db_run(recording, "INSERT INTO notes VALUES (?,?)", "it", process, text);
}

void recording_add_reading(struct recording *recording, int64_t process, const char *name,
                           const char *unit, int64_t time_ns, int64_t value)
{
    db_run(recording, "INSERT INTO readings VALUES (?,?,?,?,?)", "ittii", process, name, unit,
           time_ns, value);
}

void recording_add_heap_size(struct recording *recording, int64_t process, int64_t time_ns,
                             int64_t live_bytes)
{
    db_run(recording, "INSERT INTO heap_sizes VALUES (?,?,?)", "iii", process, time_ns, live_bytes);
}

int64_t recording_set_calls(struct recording *recording, int64_t row,
                            const struct call_totals *totals)
{
    row =
        db_run(recording, "INSERT OR REPLACE INTO calls VALUES (?,?,?,?,?,?,?,?,?,?)", "ziiiiiiiii",
               row, totals->process, totals->tid, totals->function, totals->calls, totals->timed,
               totals->total_ns, totals->self_ns, totals->max_ns, totals->timed_ns);
    db_run(recording, "DELETE FROM latencies WHERE calls = ?", "i", row);
    for (size_t i = 0; i < totals->bucket_count; i++) {
        const struct latency_bucket *bucket = &totals->buckets[i];
        if (bucket->count)
            db_run(recording,
                   "INSERT INTO latencies VALUES (?1,?2,?3,?4) ON CONFLICT (calls, low_ns) "
                   "DO UPDATE SET high_ns = ?3, count = count + ?4",
                   "iiii", row, bucket->low_ns, bucket->high_ns, bucket->count);
    }
    return row;
}

int64_t recording_set_call_site(struct recording *recording, int64_t row,
                                const struct site_totals *totals)
{
    return db_run(recording, "INSERT OR REPLACE INTO call_sites VALUES (?,?,?,?,?,?,?,?,?)",
                  "ziiiiiiii", row, totals->process, totals->tid, totals->function, totals->frame,
                  totals->calls, totals->timed, totals->total_ns, totals->max_ns);
}

void recording_add_slow_call(struct recording *recording, const struct slow_call *call)
{
    db_run(recording, "INSERT INTO slow_calls VALUES (?,?,?,?,?,?,?)", "iiiiiii", call->process,
           call->tid, call->function, call->frame, call->start_ns, call->duration_ns,
           (int64_t)call->returned);
}

#define EVENT "(?1,?2,?,?,?)"
#define FOUR_EVENTS EVENT "," EVENT "," EVENT "," EVENT

/* Several rows to a statement go in twice as fast. */
void recording_add_events(struct recording *recording, int64_t process, int64_t tid,
                          const struct call_event *events, size_t count)
{
    static const char one[] = "INSERT INTO events VALUES " EVENT;
    static const char many[] =
        "INSERT INTO events VALUES " FOUR_EVENTS "," FOUR_EVENTS "," FOUR_EVENTS "," FOUR_EVENTS;
    while (count) {
        int batch = count >= EVENTS_PER_INSERT ? EVENTS_PER_INSERT : 1;
        sqlite3_stmt *insert = db_query(recording, batch > 1 ? many : one, "ii", process, tid);
        for (int i = 0; insert && i < batch; i++) {
            sqlite3_bind_int64(insert, 3 + 3 * i, events[i].function);
            sqlite3_bind_int64(insert, 4 + 3 * i, events[i].start_ns);
            sqlite3_bind_int64(insert, 5 + 3 * i, events[i].duration_ns);
        }
        db_next(recording, insert);
        events += batch;
        count -= (size_t)batch;
    }
}

void recording_clear_in_flight(struct recording *recording, int64_t process)
{
    db_run(recording, "DELETE FROM in_flight WHERE process = ?", "i", process);
}

void recording_add_in_flight(struct recording *recording, int64_t process, int64_t tid,
                             int64_t depth, int64_t function, int64_t start_ns)
{
    db_run(recording, "INSERT INTO in_flight VALUES (?,?,?,?,?)", "iiiii", process, tid, depth,
           function, start_ns);
}
