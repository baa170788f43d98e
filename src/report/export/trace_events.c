/* The Trace Event format, for Perfetto. It is written row by row, so any length fits in memory. */
#include "base/text.h"
#include "report/report.h"

#include <inttypes.h>

/* The track on which a profile's stacks are laid side by side, as wide as their weight. */
enum { PROFILE_TRACK = 0 };

struct writer {
    struct report *report;
    int64_t origin;
    bool pids_collide;
    struct table names; /* from a function to its "name" and "cat" members */
    const char *separator;
};

static FILE *begin_event(struct writer *writer, char phase, const struct process_row *process,
                         int64_t tid)
{
    fprintf(writer->report->file, "%s{\"ph\":\"%c\",\"pid\":%" PRId64 ",\"tid\":%" PRId64,
            writer->separator, phase, writer->pids_collide ? process->id : process->pid, tid);
    writer->separator = ",\n";
    return writer->report->file;
}

static void write_microseconds(FILE *file, const char *key, uint64_t ns)
{
    fprintf(file, ",\"%s\":%" PRIu64 ".%03u", key, ns / 1000, (unsigned)(ns % 1000));
}

static void write_start(const struct writer *writer, int64_t unix_ns)
{
    write_microseconds(writer->report->file, "ts",
                       unix_ns > writer->origin ? (uint64_t)unix_ns - (uint64_t)writer->origin : 0);
}

static void write_name(struct writer *writer, const char *what, const struct process_row *process,
                       int64_t tid, const char *name)
{
    FILE *file = begin_event(writer, 'M', process, tid);
    fprintf(file, ",\"name\":\"%s_name\",\"args\":{\"name\":", what);
    text_write_json(file, name);
    fputs("}}", file);
}

static void write_labels(FILE *file, const char *name, const char *library)
{
    fputs(",\"name\":", file);
    text_write_json(file, name);
    fputs(",\"cat\":", file);
    text_write_json(file, library);
}

static const char *labels_of(struct writer *writer, int64_t function)
{
    struct entry *entry = table_add(&writer->names, table_key((uint64_t)function, 0));
    if (entry->value)
        return (const char *)entry->value;
    struct recording *recording = writer->report->recording;
    sqlite3_stmt *row =
        db_query(recording, "SELECT name, library FROM functions WHERE id = ?", "i", function);
    db_next(recording, row);
    AUTO_FREE char *name = db_text(row, 0);
    AUTO_FREE char *library = db_text(row, 1);
    sqlite3_reset(row);
    char *text = NULL;
    size_t size;
    FILE *memory = must_have(open_memstream(&text, &size));
    write_labels(memory, name, library);
    fclose(memory);
    entry->value = (uintptr_t)must_have(text);
    return text;
}

/* A call in flight has a beginning and no end. */
static void write_calls(struct writer *writer, char phase, const char *query)
{
    struct report *report = writer->report;
    sqlite3_stmt *row = db_query(report->recording, query, "");
    while (db_next(report->recording, row) && !ferror(report->file)) {
        FILE *file = begin_event(writer, phase, processes_find(&report->processes, db_int(row, 0)),
                                 db_int(row, 1));
        fputs(labels_of(writer, db_int(row, 2)), file);
        write_start(writer, db_int(row, 3));
        if (phase == 'X')
            write_microseconds(file, "dur", (uint64_t)db_int(row, 4));
        putc('}', file);
    }
}

static void write_heap_sizes(struct writer *writer)
{
    struct report *report = writer->report;
    sqlite3_stmt *row =
        db_query(report->recording, "SELECT * FROM heap_sizes WHERE process IN chosen", "");
    while (db_next(report->recording, row)) {
        FILE *file = begin_event(writer, 'C', processes_find(&report->processes, db_int(row, 0)),
                                 PROFILE_TRACK);
        write_start(writer, db_int(row, 1));
        fprintf(file, ",\"name\":\"heap\",\"args\":{\"live bytes\":%" PRId64 "}}", db_int(row, 2));
    }
}

static void write_profile(struct writer *writer, const struct process_row *process)
{
    bool heap = strcmp(process->kind, "heap") == 0;
    enum metric metric = heap ? LIVE_WEIGHT : WEIGHT;
    struct call_tree tree;
    call_tree_load(&tree, writer->report->recording, process->kind, process->id);
    AUTO_FREE uint64_t *next_start = must_have(calloc(tree.node_count, sizeof *next_start));
    write_name(writer, "thread", process, PROFILE_TRACK,
               heap ? "live bytes by stack (1 ns is 1 byte)"
                    : "CPU time by stack (not a timeline)");
    for (size_t i = 1; i < tree.node_count; i++) {
        const struct node *node = &tree.nodes[i];
        next_start[i] = next_start[node->parent];
        next_start[node->parent] += (uint64_t)node->total[metric];
        if (!node->total[metric])
            continue;
        FILE *file = begin_event(writer, 'X', process, PROFILE_TRACK);
        write_labels(file, tree.functions[node->function].name,
                     tree.functions[node->function].library);
        write_microseconds(file, "ts", next_start[i]);
        write_microseconds(file, "dur", (uint64_t)node->total[metric]);
        putc('}', file);
    }
    call_tree_free(&tree);
}

static void write_processes(struct writer *writer)
{
    struct report *report = writer->report;
    for (size_t i = 0; i < report->processes.count; i++) {
        const struct process_row *process = &report->processes.items[i];
        char name[256];
        snprintf(name, sizeof name, "%s %.100s", process->label, process->command);
        write_name(writer, "process", process, 0, name);
        if (strcmp(process->kind, "trace") != 0)
            write_profile(writer, process);
    }
    sqlite3_stmt *row =
        db_query(report->recording, "SELECT * FROM threads WHERE process IN chosen", "");
    while (db_next(report->recording, row)) {
        AUTO_FREE char *name = db_text(row, 2);
        write_name(writer, "thread", processes_find(&report->processes, db_int(row, 0)),
                   db_int(row, 1), name);
    }
}

void write_trace_events(struct report *report)
{
    struct recording *recording = report->recording;
    struct writer writer = {
        .report = report,
        .origin = db_run(recording, "SELECT min(start_ns) FROM processes", ""),
        .pids_collide =
            db_run(recording, "SELECT count(*) > count(DISTINCT pid) FROM processes", ""),
        .separator = "\n"};
    fprintf(report->file,
            "{\"displayTimeUnit\":\"ns\",\"otherData\":{\"start_unix_ns\":\"%" PRId64
            "\",\"dropped\":%" PRId64 "},\"traceEvents\":[",
            writer.origin,
            db_run(recording, "SELECT sum(dropped) FROM processes WHERE id IN chosen", ""));
    write_processes(&writer);
    write_calls(&writer, 'X', "SELECT * FROM events WHERE process IN chosen");
    write_calls(&writer, 'B',
                "SELECT process, tid, function, start_ns FROM in_flight WHERE process IN chosen");
    write_heap_sizes(&writer);
    fputs("\n]}\n", report->file);
    for (size_t i = 0; i < writer.names.capacity; i++)
        free((char *)writer.names.entries[i].value);
    table_free(&writer.names);
}
