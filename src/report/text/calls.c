/* The terminal's tables for traced calls. */
#include "report/text/workers.h"

#include <inttypes.h>

enum { MOST_DETAIL_ROWS = 20, MOST_SPREAD_ROWS = 10, MOST_PROCESS_ROWS = 64 };

struct printer {
    struct report *report;
    enum grouping grouping;
    bool brief;
    int64_t rows;
    char verdict[512];
};

/* A narrow terminal leaves some out, so that the names fit, and so does the live table. */
static const struct {
    const char *heading;
    size_t least_width;
} time_columns[] = {{"total", 0}, {"self", 110}, {"mean", 0},
                    {"p50", 100}, {"p99", 80},   {"longest", 0}};

static bool has_column(const struct report *report, size_t column, bool brief)
{
    size_t least = time_columns[column].least_width;
    return !least || (!brief && (!report->width || report->width >= least));
}

static void print_columns(const struct report *report, const char *last, bool brief)
{
    fprintf(report->file, "%11s", "calls");
    for (size_t i = 0; i < COUNT_OF(time_columns); i++)
        if (has_column(report, i, brief))
            fprintf(report->file, " %9s", time_columns[i].heading);
    fprintf(report->file, "  %s\n", last);
}

static void print_row(void *context, const struct call_row *row)
{
    struct printer *printer = context;
    struct report *report = printer->report;
    const int64_t times[] = {row->total_ns, row->self_ns, row->mean_ns,
                             row->p50_ns,   row->p99_ns,  row->max_ns};
    int used = fprintf(report->file, "%11" PRId64, row->calls), length = 0;
    for (size_t i = 0; i < COUNT_OF(times); i++)
        if (has_column(report, i, printer->brief))
            used += fprintf(report->file, " %9s", row->timed ? format_time(times[i]).text : "-");
    used += fprintf(report->file, "  ");
    char tail[256] = "";
    if (printer->grouping == BY_THREAD && row->tid)
        length = sprintf(tail, ", thread %" PRId64 " %.64s", row->tid, row->thread_name);
    else if (printer->grouping == BY_THREAD)
        length = sprintf(tail, ", other threads");
    if (printer->grouping != BY_FUNCTION && report->processes.count > 1)
        sprintf(tail + length, ", %s", processes_find(&report->processes, row->process)->label);
    print_name(report, (size_t)used, row->name, tail);
    printer->rows++;
}

static void print_by_function(struct report *report, bool brief)
{
    struct printer printer = {.report = report, .grouping = BY_FUNCTION, .brief = brief};
    print_columns(report, "function", brief);
    calls_each_in_order(report->recording, BY_FUNCTION, report->order, report->limit, print_row,
                        &printer);
    int64_t all = db_run(report->recording, "SELECT count(DISTINCT function) FROM calls", "");
    if (!all && !calls_have_stacks(report->recording, true))
        fputs("No traced function was called. A call that began before the attach is not seen.\n",
              report->file);
    if (all > printer.rows)
        fprintf(report->file, "%11s  and %" PRId64 " more functions\n", "", all - printer.rows);
}

static void print_by_thread(struct report *report)
{
    if (!calls_have_threads(report->recording))
        return;
    fputs("\nBy thread, longest first:\n", report->file);
    print_columns(report, "function, thread", false);
    calls_each(report->recording, BY_THREAD, MOST_DETAIL_ROWS, print_row,
               &(struct printer){.report = report, .grouping = BY_THREAD});
}

static void print_spread_row(void *context, const struct call_row *row)
{
    struct printer *printer = context;
    struct report *report = printer->report;
    struct spread spread = {0};
    if (!calls_spread(report->recording, &report->processes, row->function, &spread))
        return;
    fprintf(report->file, "%9s %9s %9s  %s: least in %s, most in %s\n",
            format_time(spread.least_ns).text, format_time(spread.median_ns).text,
            format_time(spread.most_ns).text, report_name(report, row->name), spread.least->label,
            spread.most->label);
}

static void find_straggler(void *context, const struct call_row *row)
{
    struct printer *printer = context;
    struct spread spread = {0};
    if (!calls_spread(printer->report->recording, &printer->report->processes, row->function,
                      &spread))
        return;
    if (!printer->verdict[0] && spread_shows_straggler(&spread, row->name))
        snprintf(printer->verdict, sizeof printer->verdict,
                 "Likely straggler: %s. It waited %s in %.100s, and the median of the others %s.\n",
                 spread.least->label, format_time(spread.least_ns).text, row->name,
                 format_time(spread.others_median_ns).text);
}

static void print_by_process(struct report *report)
{
    fprintf(report->file, "\nBy process:\n%11s %9s  %s\n", "calls", "in calls", "process");
    sqlite3_stmt *row = calls_by_process(report->recording);
    AUTO_FREE struct process_total *totals = NULL;
    size_t count = 0;
    while (db_next(report->recording, row)) {
        const struct process_row *process = processes_find(&report->processes, db_int(row, 0));
        if (process->kind_has_calls)
            *MUST_APPEND(totals, count) = (struct process_total){
                .process = process, .value = db_int(row, 1), .second_value = db_int(row, 2)};
    }
    count = totals ? group_workers(report, totals, count) : 0;
    for (size_t i = 0; i < count && (i < MOST_PROCESS_ROWS || report->limit < 0); i++) {
        fprintf(report->file, "%11" PRId64 " %9s  ", totals[i].value,
                format_time(totals[i].second_value).text);
        print_workers(report->file, &totals[i]);
    }
    struct printer printer = {.report = report};
    fprintf(report->file, "\nSpread of total time between processes:\n%9s %9s %9s  %s\n", "least",
            "median", "most", "function");
    calls_each(report->recording, BY_FUNCTION, MOST_SPREAD_ROWS, print_spread_row, &printer);
}

static void print_in_flight(struct report *report, const struct profile *profile)
{
    sqlite3_stmt *row = calls_in_flight(report->recording);
    int64_t count = 0, limit = report->limit < 0 ? INT64_MAX : report->limit;
    for (size_t previous = 0; db_next(report->recording, row); count++) {
        AUTO_FREE char *thread = db_text(row, 2);
        AUTO_FREE char *function = db_text(row, 4);
        if (!count)
            fputs("\nStill in flight:\n", report->file);
        if (count >= limit)
            continue;
        bool many = report->processes.count > 1;
        size_t frame = profile_frame_index(profile, db_int(row, 7));
        fprintf(report->file, "%11s  %*s%s, thread %" PRId64 " %s%s%s%s\n",
                format_time(db_int(row, 5)).text, (int)MIN((uint64_t)db_int(row, 3), 20) * 2, "",
                report_name(report, function), db_int(row, 1), thread, many ? ", " : "",
                many ? processes_find(&report->processes, db_int(row, 0))->label : "",
                frame && frame == previous ? "; the same stack" : "");
        if (frame != previous)
            print_stack(report, profile, frame, 15);
        previous = frame;
    }
    if (count > limit)
        fprintf(report->file, "%11s  and %" PRId64 " more\n", "", count - limit);
}

void write_calls_text(struct report *report, const struct kind *kind, bool brief)
{
    bool many = !brief && processes_of_kind(&report->processes, kind->name) > 1;
    struct printer printer = {.report = report};
    if (many)
        calls_each(report->recording, BY_FUNCTION, MOST_SPREAD_ROWS, find_straggler, &printer);
    if (*printer.verdict)
        fprintf(report->file, "%s\n", printer.verdict);
    struct profile profile = {0};
    bool has_stacks = !brief && calls_have_stacks(report->recording, false);
    if (has_stacks)
        profile_load(&profile, report->recording, kind);
    print_by_function(report, brief);
    print_in_flight(report, &profile);
    if (has_stacks) {
        print_slow_calls(report, &profile);
        print_call_sites(report, &profile);
    }
    if (!brief)
        print_by_thread(report);
    if (many)
        print_by_process(report);
    profile_free(&profile);
}
