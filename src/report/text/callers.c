/* The terminal's tables of where traced calls came from, and of the slow ones. */
#include "report/report.h"

#include <inttypes.h>
#include <time.h>

enum { MOST_SITES = 20, MOST_SLOW_CALLS = 10, MOST_FRAMES = 12 };

static int print_figures(FILE *file, int64_t calls, int64_t timed, int64_t total_ns, int64_t max_ns)
{
    return fprintf(file, "%11" PRId64 " %9s %9s  ", calls, timed ? format_time(total_ns).text : "-",
                   timed && max_ns >= 0 ? format_time(max_ns).text : "-");
}

void print_call_sites(struct report *report, const struct profile *profile)
{
    sqlite3_stmt *row = calls_by_site(report->recording);
    size_t count = 0, limit = report->limit < 0 ? SIZE_MAX : MOST_SITES;
    for (; db_next(report->recording, row); count++) {
        if (!count)
            fprintf(report->file, "\nBy call site, longest first:\n%11s %9s %9s  %s\n", "calls",
                    "total", "longest", "function, caller");
        if (count >= limit)
            continue;
        AUTO_FREE char *function = db_text(row, 0);
        size_t index = profile_frame_index(profile, db_int(row, 1));
        /* A line of a header that was inlined says less than the user's line that led to it. */
        size_t own = profile_own_frame(profile, index);
        const struct profile_frame *frame = &profile->frames[own ? own : index];
        const struct profile_function *caller = &profile->functions[frame->function];
        int used = print_figures(report->file, db_int(row, 2), db_int(row, 3), db_int(row, 4),
                                 db_optional_int(row, 5));
        used += fprintf(report->file, "%s from ", report_name(report, function));
        char tail[256] = "";
        if (index)
            snprintf(tail, sizeof tail, "  %.200s",
                     frame->line ? format_line(frame).text : caller->library);
        print_name(report, (size_t)used, index ? caller->name : "other places", tail);
    }
    if (count > limit)
        fprintf(report->file, "%11s  and %zu more\n", "", count - limit);
}

static struct cell format_clock(int64_t unix_ns)
{
    struct cell cell = {"?"};
    struct tm parts;
    if (unix_ns >= 0 && localtime_r(&(time_t){unix_ns / 1000000000}, &parts))
        snprintf(cell.text, sizeof cell.text, "%02d:%02d:%02d.%03d", parts.tm_hour, parts.tm_min,
                 parts.tm_sec, (int)(unix_ns / 1000000 % 1000));
    return cell;
}

void print_stack(struct report *report, const struct profile *profile, size_t frame, int indent)
{
    bool seen_own = false;
    for (int depth = 0; frame; depth++, frame = profile->frames[frame].parent) {
        const struct profile_function *function =
            &profile->functions[profile->frames[frame].function];
        struct phrase line = format_line(&profile->frames[frame]);
        char tail[sizeof line.text + 2] = "";
        if (*line.text && (function->own || function->language == LANGUAGE_PYTHON))
            snprintf(tail, sizeof tail, "  %s", line.text);
        if (depth < MOST_FRAMES || report->full_names || (function->own && !seen_own))
            print_name(report, (size_t)fprintf(report->file, "%*s", indent, ""), function->name,
                       tail);
        else if (depth == MOST_FRAMES)
            fprintf(report->file, "%*s...\n", indent, "");
        seen_own |= function->own;
    }
}

static void print_slow_call(struct report *report, sqlite3_stmt *row, const char *remark)
{
    AUTO_FREE char *thread = db_text(row, 2);
    AUTO_FREE char *function = db_text(row, 3);
    bool many = report->processes.count > 1;
    char tail[320];
    snprintf(tail, sizeof tail, ", thread %" PRId64 " %.64s%s%s%s", db_int(row, 1), thread,
             many ? ", " : "",
             many ? processes_find(&report->processes, db_int(row, 0))->label : "", remark);
    int used = fprintf(report->file, "%11s  %s  ", format_time(db_int(row, 6)).text,
                       format_clock(db_int(row, 5)).text);
    print_name(report, (size_t)used, function, tail);
}

void print_slow_calls(struct report *report, const struct profile *profile)
{
    struct table shown = {0}; /* from a stack to the start of the call that showed it */
    sqlite3_stmt *row = calls_slow(report->recording, true);
    size_t count = 0, limit = report->full_names ? SIZE_MAX : MOST_SLOW_CALLS;
    /* Past the limit, a call is shown only for a stack that has not been seen. */
    for (size_t printed = 0; db_next(report->recording, row); count++) {
        if (!count)
            fprintf(report->file, "\nSlow calls (%" PRId64 "), slowest first:\n", db_int(row, 7));
        size_t frame = profile_frame_index(profile, db_int(row, 4));
        struct entry *stack = table_add(&shown, frame + 1);
        if (count >= limit && (stack->extra || (report->limit >= 0 && printed / 2 >= limit)))
            continue;
        char remark[64] = "";
        if (stack->extra)
            snprintf(remark, sizeof remark, "; stack as at %s",
                     format_clock((int64_t)stack->value).text);
        print_slow_call(report, row, remark);
        printed++;
        if (!stack->extra++) {
            stack->value = (uint64_t)db_int(row, 5);
            print_stack(report, profile, frame, 15);
        }
    }
    table_free(&shown);
}
