/* The report on the terminal: its heading and its notes. */
#include "report/report.h"

#include <inttypes.h>

enum { MOST_NOTES = 20 };

static struct cell format_scaled(int64_t value, const char *const *units, double step)
{
    struct cell cell;
    double scaled = (double)value;
    size_t unit = 0;
    for (; scaled >= 999.5 && units[unit + 1]; unit++)
        scaled /= step;
    int decimals = !unit || scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2;
    snprintf(cell.text, sizeof cell.text, "%.*f %s", decimals, scaled, units[unit]);
    return cell;
}

struct cell format_time(int64_t ns)
{
    return format_scaled(ns, (const char *[]){"ns", "us", "ms", "s", NULL}, 1000);
}

struct cell format_bytes(int64_t bytes)
{
    return format_scaled(bytes, (const char *[]){"B", "KiB", "MiB", "GiB", "TiB", NULL}, 1024);
}

static void write_method(FILE *file, const struct process_row *process)
{
    if (strcmp(process->kind, "cpu") == 0 && process->interval > 0)
        fprintf(file, ", %s engine at %.0f Hz", process->engine, 1e9 / (double)process->interval);
    if (strcmp(process->kind, "heap") == 0 && process->interval)
        fprintf(file, ", estimated from a sample every %s", format_bytes(process->interval).text);
    else if (strcmp(process->kind, "heap") == 0)
        fputs(", every allocation", file);
}

static void write_heading(const struct report *report, const char *kind)
{
    const struct process_row *first = NULL;
    int64_t duration = 0, pause = 0;
    size_t other_engine = 0;
    for (size_t i = 0; i < report->processes.count; i++) {
        const struct process_row *process = &report->processes.items[i];
        if (strcmp(process->kind, kind) != 0)
            continue;
        first = first ? first : process;
        duration = MAX(duration, process->duration_ns);
        pause = MAX(pause, process->pause_ns);
        other_engine += strcmp(process->engine, first->engine) != 0;
    }
    size_t count = processes_of_kind(&report->processes, kind);
    if (!first)
        return;
    if (count == 1)
        fprintf(report->file, "%s of %s, %.60s: ", kind, first->label, first->command);
    else
        fprintf(report->file, "%s of %zu processes: ", kind, count);
    fputs(format_time(duration).text, report->file);
    write_method(report->file, first);
    if (other_engine)
        fprintf(report->file, " (%zu by the other engine)", other_engine);
    if (pause)
        fprintf(report->file, "; the attach paused one thread for %s", format_time(pause).text);
    fputs("\n\n", report->file);
}

static void write_notes(const struct report *report)
{
    const char *gap = "\n";
    for (size_t i = 0; i < report->processes.count; i++) {
        const struct process_row *process = &report->processes.items[i];
        if (process->dropped)
            fprintf(report->file, "%sNote: %s: %" PRId64 " %s\n", gap, process->label,
                    process->dropped,
                    strcmp(process->kind, "trace") == 0
                        ? "events were dropped from the timeline; the counts are whole"
                        : "samples or events were dropped");
        if (!process->complete)
            fprintf(report->file,
                    "%sNote: %s: the recording was cut short, or is still being made\n",
                    process->dropped ? "" : gap, process->label);
        gap = process->dropped || !process->complete ? "" : gap;
    }
    sqlite3_stmt *row =
        db_query(report->recording,
                 "SELECT text, count(*), process FROM notes WHERE process IN chosen "
                 "GROUP BY text ORDER BY 2 DESC LIMIT ?",
                 "i", (int64_t)MOST_NOTES);
    for (; db_next(report->recording, row); gap = "") {
        AUTO_FREE char *text = db_text(row, 0);
        bool name_it = report->processes.count > 1 && db_int(row, 1) == 1;
        fprintf(report->file, "%sNote: %s%s%s\n", gap,
                name_it ? processes_find(&report->processes, db_int(row, 2))->label : "",
                name_it ? ": " : "", text);
    }
}

static void write_tables(struct report *report, bool brief)
{
    static const char *const kinds[] = {"trace", "cpu", "heap"};
    for (size_t i = 0, written = 0; i < COUNT_OF(kinds); i++) {
        if (!processes_of_kind(&report->processes, kinds[i]))
            continue;
        if (written++)
            putc('\n', report->file);
        if (!brief)
            write_heading(report, kinds[i]);
        if (i == 0)
            write_calls_text(report, brief);
        else
            write_stacks_text(report, kinds[i], brief);
    }
}

void write_text(struct report *report)
{
    if (!report->processes.count)
        fputs("The recording holds no process.\n", report->file);
    write_tables(report, false);
    write_notes(report);
}

void write_live_text(struct report *report)
{
    write_tables(report, true);
}
