/* The Trace Event format, for Perfetto. It is written row by row, so any length fits in memory. */
#include "report/export/trace_events.h"

#include "base/text.h"

#include <inttypes.h>

FILE *event_begin(struct event_writer *writer, char phase, const struct process_row *process,
                  int64_t tid)
{
    fprintf(writer->report->file, "%s{\"ph\":\"%c\",\"pid\":%" PRId64 ",\"tid\":%" PRId64,
            writer->separator, phase, writer->pids_collide ? process->id : process->pid, tid);
    writer->separator = ",\n";
    return writer->report->file;
}

void event_microseconds(FILE *file, const char *key, uint64_t ns)
{
    fprintf(file, ",\"%s\":%" PRIu64 ".%03u", key, ns / 1000, (unsigned)(ns % 1000));
}

void event_start(const struct event_writer *writer, int64_t unix_ns)
{
    event_microseconds(writer->report->file, "ts",
                       unix_ns > writer->report->origin_ns
                           ? (uint64_t)unix_ns - (uint64_t)writer->report->origin_ns
                           : 0);
}

void event_name(struct event_writer *writer, const char *what, const struct process_row *process,
                int64_t tid, const char *name)
{
    FILE *file = event_begin(writer, 'M', process, tid);
    fprintf(file, ",\"name\":\"%s_name\",\"args\":{\"name\":", what);
    text_write_json(file, name);
    fputs("}}", file);
}

void event_labels(FILE *file, const char *name, const char *library)
{
    fputs(",\"name\":", file);
    text_write_json(file, name);
    fputs(",\"cat\":", file);
    text_write_json(file, library);
}

static const char *labels_of(struct event_writer *writer, int64_t function)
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
    event_labels(memory, name, library);
    fclose(memory);
    entry->value = (uintptr_t)must_have(text);
    return text;
}

/* A call in flight has a beginning and no end. */
static void write_calls(struct event_writer *writer, char phase, const char *query)
{
    struct report *report = writer->report;
    sqlite3_stmt *row = db_query(report->recording, query, "");
    while (db_next(report->recording, row) && !ferror(report->file)) {
        FILE *file = event_begin(writer, phase, processes_find(&report->processes, db_int(row, 0)),
                                 db_int(row, 1));
        fputs(labels_of(writer, db_int(row, 2)), file);
        event_start(writer, db_int(row, 3));
        if (phase == 'X')
            event_microseconds(file, "dur", (uint64_t)db_int(row, 4));
        putc('}', file);
    }
}

static void write_stack(FILE *file, const struct profile *profile, size_t frame)
{
    fputs("\"stack\":[", file);
    for (; frame; frame = profile->frames[frame].parent) {
        const struct profile_frame *place = &profile->frames[frame];
        char text[1024];
        snprintf(text, sizeof text, place->line ? "%.800s (%s)" : "%.800s%s",
                 profile->functions[place->function].name, format_line(place).text);
        text_write_json(file, text_clean(text));
        fputs(place->parent ? "," : "", file);
    }
    putc(']', file);
}

/* Where the call has a slice already, on the timeline or as one in flight, this only marks it. */
static void write_slow_calls(struct event_writer *writer, const struct kind *kind)
{
    struct report *report = writer->report;
    struct profile profile;
    profile_load(&profile, report->recording, kind);
    for (int returned = 0; returned < 2; returned++) {
        sqlite3_stmt *row = calls_slow(report->recording, returned);
        while (db_next(report->recording, row)) {
            const struct process_row *process = processes_find(&report->processes, db_int(row, 0));
            bool is_slice = returned && !process->has_timeline;
            AUTO_FREE char *name = db_text(row, 3);
            FILE *file = event_begin(writer, is_slice ? 'X' : 'i', process, db_int(row, 1));
            event_labels(file, name, returned ? "slow call" : "in flight");
            event_start(writer, db_int(row, 5));
            if (is_slice)
                event_microseconds(file, "dur", (uint64_t)db_int(row, 6));
            fprintf(file, ",\"args\":{\"duration_ns\":%" PRId64 ",", db_int(row, 6));
            write_stack(file, &profile, profile_frame_index(&profile, db_int(row, 4)));
            fputs("}}", file);
        }
    }
    profile_free(&profile);
}

static void write_heap_sizes(struct event_writer *writer)
{
    struct report *report = writer->report;
    sqlite3_stmt *row = db_query(report->recording, "SELECT * FROM heap_sizes", "");
    while (db_next(report->recording, row)) {
        FILE *file =
            event_begin(writer, 'C', processes_find(&report->processes, db_int(row, 0)), 0);
        event_start(writer, db_int(row, 1));
        fprintf(file, ",\"name\":\"heap\",\"args\":{\"live bytes\":%" PRId64 "}}", db_int(row, 2));
    }
}

static void write_processes(struct event_writer *writer)
{
    struct report *report = writer->report;
    for (size_t i = 0; i < report->processes.count; i++) {
        const struct process_row *process = &report->processes.items[i];
        char name[256];
        snprintf(name, sizeof name, "%s %.100s", process->label, process->command);
        event_name(writer, "process", process, 0, name);
    }
    sqlite3_stmt *row = db_query(report->recording, "SELECT * FROM threads", "");
    while (db_next(report->recording, row)) {
        AUTO_FREE char *name = db_text(row, 2);
        event_name(writer, "thread", processes_find(&report->processes, db_int(row, 0)),
                   db_int(row, 1), name);
    }
}

void write_trace_events(struct report *report)
{
    struct recording *recording = report->recording;
    struct event_writer writer = {
        .report = report,
        .pids_collide =
            db_run(recording, "SELECT count(*) > count(DISTINCT pid) FROM processes", ""),
        .separator = "\n"};
    fprintf(report->file,
            "{\"displayTimeUnit\":\"ns\",\"otherData\":{\"start_unix_ns\":\"%" PRId64
            "\",\"dropped\":%" PRId64 "},\"traceEvents\":[",
            report->origin_ns, db_run(recording, "SELECT sum(dropped) FROM processes", ""));
    write_processes(&writer);
    for (size_t i = 0; i < report->kind_count; i++) {
        if (report->kinds[i].metric_count)
            write_sample_events(&writer, &report->kinds[i]);
        if (report->kinds[i].has_calls && calls_have_stacks(recording, true))
            write_slow_calls(&writer, &report->kinds[i]);
    }
    write_calls(&writer, 'X', "SELECT * FROM events");
    write_calls(&writer, 'B', "SELECT process, tid, function, start_ns FROM in_flight");
    write_heap_sizes(&writer);
    fputs("\n]}\n", report->file);
    for (size_t i = 0; i < writer.names.capacity; i++)
        free((char *)writer.names.entries[i].value);
    table_free(&writer.names);
}
