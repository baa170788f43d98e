#include "recording/summary.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

static void make_label(struct process_row *process, bool many_hosts)
{
    int used = process->rank < 0 ? 0 : sprintf(process->label, "rank %" PRId64 " (", process->rank);
    sprintf(process->label + used, "%.64s%spid %" PRId64 "%s", many_hosts ? process->host : "",
            many_hosts ? ", " : "", process->pid, used ? ")" : "");
    text_clean(process->label);
}

static struct process_row read_process(sqlite3_stmt *row)
{
    return (struct process_row){.id = db_int(row, 0),
                                .pid = db_int(row, 1),
                                .rank = db_optional_int(row, 2),
                                .start_ns = db_int(row, 3),
                                .duration_ns = db_int(row, 4),
                                .pause_ns = db_int(row, 5),
                                .interval = db_int(row, 6),
                                .dropped = db_int(row, 7),
                                .has_timeline = db_int(row, 8),
                                .complete = db_int(row, 9),
                                .kind = db_text(row, 10),
                                .engine = db_text(row, 11),
                                .host = db_text(row, 12),
                                .command = db_text(row, 13),
                                .program = db_text(row, 14),
                                .parent_pid = db_int(row, 15),
                                .force = db_term(row, 16, force_words, FORCES),
                                .end = db_term(row, 17, end_words, ENDS),
                                .has_sample_times = db_int(row, 18)};
}

void processes_load(struct processes *processes, struct recording *recording)
{
    *processes = (struct processes){0};
    struct kind kinds[MOST_KINDS];
    size_t kind_count = kinds_load(recording, kinds);
    bool many_hosts = db_run(recording, "SELECT count(DISTINCT host) > 1 FROM processes", "");
    sqlite3_stmt *row =
        db_query(recording,
                 "SELECT id, pid, rank, start_ns, duration_ns, pause_ns, interval, dropped, "
                 "has_timeline, complete, kind, engine, host, command, program, parent_pid, force, "
                 "ended_by, has_sample_times FROM processes "
                 "ORDER BY rank IS NULL, rank, host, pid, start_ns",
                 "");
    while (db_next(recording, row)) {
        struct process_row *process = MUST_APPEND(processes->items, processes->count);
        *process = read_process(row);
        make_label(process, many_hosts);
        for (size_t i = 0; i < kind_count; i++)
            process->kind_has_calls |=
                kinds[i].has_calls && strcmp(kinds[i].name, process->kind) == 0;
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
        free(row->program);
    }
    free(processes->items);
    table_free(&processes->index);
}

const struct process_row *processes_find(const struct processes *processes, int64_t id)
{
    static const struct process_row unknown = {.rank = -1,
                                               .kind = "",
                                               .engine = "",
                                               .host = "",
                                               .command = "",
                                               .program = "",
                                               .label = "?"};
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

int64_t recording_start(struct recording *recording)
{
    return db_run(recording, "SELECT min(start_ns) FROM processes", "");
}

int64_t recording_end(struct recording *recording)
{
    return db_run(recording, "SELECT max(start_ns + duration_ns) FROM processes", "");
}

void notes_each(struct recording *recording, const struct processes *processes,
                note_handler *handle, void *context)
{
    for (size_t i = 0; i < processes->count; i++) {
        const struct process_row *process = &processes->items[i];
        char text[128];
        snprintf(text, sizeof text, "%" PRId64 " %s", process->dropped,
                 process->kind_has_calls
                     ? "events were dropped from the timeline; the counts are whole"
                     : "samples or events were dropped");
        if (process->dropped)
            handle(context, process, text);
        if (!process->complete)
            handle(context, process, "the recording was cut short, or is still being made");
    }
    /* A process may have a row for each of several kinds. */
    bool many =
        db_run(recording, "SELECT count(DISTINCT host || ' ' || pid) > 1 FROM processes", "");
    sqlite3_stmt *row = db_query(
        recording, "SELECT text, count(*), process FROM notes GROUP BY text ORDER BY 2 DESC", "");
    while (db_next(recording, row)) {
        AUTO_FREE char *text = db_text(row, 0);
        bool name_it = many && db_int(row, 1) == 1;
        handle(context, name_it ? processes_find(processes, db_int(row, 2)) : NULL, text);
    }
}
