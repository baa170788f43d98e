/* The report on the terminal: a heading and a view for each kind, and then the notes. */
#include "report/report.h"

enum { MOST_NOTES = 20 };

typedef void view_writer(struct report *report, const struct kind *kind, bool brief);

static const struct {
    const char *name;
    view_writer *write;
} views[] = {
    {"calls", write_calls_text},
    {"functions", write_functions_text},
    {"allocations", write_allocations_text},
    {"stacks", write_places_text},
    {"wall", write_wall_text},
    {"why", write_why_text},
};

/* The table of functions suits any samples, so it serves a view that this perch does not know. */
static view_writer *view_of(const struct kind *kind)
{
    for (size_t i = 0; i < COUNT_OF(views); i++)
        if (strcmp(views[i].name, kind->view) == 0)
            return views[i].write;
    return write_functions_text;
}

bool text_has_only_tables(const struct report *report)
{
    for (size_t i = 0; i < report->kind_count; i++) {
        view_writer *view = view_of(&report->kinds[i]);
        if (view != write_calls_text && view != write_functions_text &&
            view != write_allocations_text)
            return false;
    }
    return true;
}

static const char *without_folder(const char *command)
{
    const char *slash = memrchr(command, '/', strcspn(command, " "));
    return slash ? slash + 1 : command;
}

void write_heading(const struct report *report, const struct kind *kind)
{
    const struct process_row *first = NULL;
    int64_t duration = 0;
    size_t count = 0, other_engine = 0;
    for (size_t i = 0; i < report->processes.count; i++) {
        const struct process_row *process = &report->processes.items[i];
        if (strcmp(process->kind, kind->name) != 0)
            continue;
        first = first ? first : process;
        count++;
        duration = MAX(duration, process->duration_ns);
        other_engine += strcmp(process->engine, first->engine) != 0;
    }
    if (!first)
        return;
    /* The answer of `perch why` is a few lines of words, which its method must not outweigh. */
    bool is_short = view_of(kind) == write_why_text && !report->full_names;
    if (count == 1)
        fprintf(report->file, "%s of %s, %.*s: ", kind->name, first->label, is_short ? 30 : 60,
                is_short ? without_folder(first->command) : first->command);
    else
        fprintf(report->file, "%s of %zu processes: ", kind->name, count);
    fprintf(report->file, "%s%s", format_time(duration).text,
            is_short ? "" : format_method(first, kind).text);
    if (other_engine && !is_short)
        fprintf(report->file, " (%zu by the other engine)", other_engine);
    struct phrase force = format_force(&report->processes, kind);
    fprintf(report->file, "%s%s\n", *force.text ? "; " : "", force.text);
}

struct note_printer {
    const struct report *report;
    size_t count;
};

static void print_note(void *context, const struct process_row *process, const char *text)
{
    struct note_printer *printer = context;
    if (printer->count < MOST_NOTES || printer->report->limit < 0)
        fprintf(printer->report->file, "%sNote: %s%s%s\n", printer->count ? "" : "\n",
                process ? process->label : "", process ? ": " : "", text);
    printer->count++;
}

static void write_views(struct report *report, bool brief)
{
    for (size_t i = 0; i < report->kind_count; i++) {
        if (i)
            putc('\n', report->file);
        if (!brief) {
            write_heading(report, &report->kinds[i]);
            putc('\n', report->file);
        }
        view_of (&report->kinds[i])(report, &report->kinds[i], brief);
    }
}

void write_notes(struct report *report)
{
    struct note_printer printer = {.report = report};
    notes_each(report->recording, &report->processes, print_note, &printer);
    if (printer.count > MOST_NOTES && report->limit >= 0)
        fprintf(report->file, "Note: there are %zu more notes; -v shows them\n",
                printer.count - MOST_NOTES);
}

void write_text(struct report *report)
{
    if (!report->processes.count)
        fputs("The recording holds no process.\n", report->file);
    write_views(report, false);
    write_notes(report);
}

void write_live_text(struct report *report)
{
    write_views(report, true);
}
