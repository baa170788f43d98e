/* What changed between two recordings, on the terminal. */
#include "report/report.h"

#include "recording/difference.h"

#include <math.h>

enum { MOST_CHANGES = 25, MOST_NOISE_NAMES = 5 };

static struct cell format_value(const struct comparison *comparison, double value, bool with_sign)
{
    struct cell cell;
    const char *sign = !with_sign ? "" : value < 0 ? "-" : "+";
    struct cell amount = format_amount(llround(fmin(fabs(value), 0x1p62)), comparison->metric.unit);
    snprintf(cell.text, sizeof cell.text, "%s%.20s", sign, amount.text);
    return cell;
}

static struct cell format_ratio(double before, double after)
{
    struct cell cell;
    if (before == 0 || after == 0)
        snprintf(cell.text, sizeof cell.text, "%s",
                 before == after ? ""
                 : before == 0   ? "new"
                                 : "gone");
    else if (after > 10 * before)
        snprintf(cell.text, sizeof cell.text, "x%.0f", fmin(after / before, 1e6));
    else
        snprintf(cell.text, sizeof cell.text, "%+.0f%%", 100 * (after - before) / before);
    return cell;
}

static void print_change(struct report *report, const struct comparison *comparison,
                         const struct change *change)
{
    const double *values = change->values;
    int used = fprintf(report->file, "%10s %10s %10s %6s  ",
                       format_value(comparison, values[BEFORE], false).text,
                       format_value(comparison, values[AFTER], false).text,
                       format_value(comparison, values[AFTER] - values[BEFORE], true).text,
                       format_ratio(values[BEFORE], values[AFTER]).text);
    char tail[256] = "";
    if (*change->where)
        snprintf(tail, sizeof tail, "  %.200s", change->where);
    print_name(report, (size_t)used, change->name, tail);
    if (comparison->of_calls)
        fprintf(report->file, "%6smean %s to %s, %.4g to %.4g calls a second\n", "",
                change->means[BEFORE] > 0 ? format_time(llround(change->means[BEFORE])).text : "-",
                change->means[AFTER] > 0 ? format_time(llround(change->means[AFTER])).text : "-",
                change->rates[BEFORE], change->rates[AFTER]);
}

static void print_noise(struct report *report, const struct change *changes, size_t count)
{
    fprintf(report->file, "Within noise, or too small to matter: %zu function%s", count,
            count == 1 ? "" : "s");
    for (size_t i = 0; i < MIN(count, MOST_NOISE_NAMES); i++)
        fprintf(report->file, "%s%s",
                i                          ? ", "
                : count > MOST_NOISE_NAMES ? ", such as "
                                           : ": ",
                report_name(report, changes[i].name));
    putc('\n', report->file);
}

static void print_comparison(struct report *report, const struct comparison *comparison)
{
    FILE *file = report->file;
    const double *totals = comparison->totals;
    size_t real = comparison->real_count;
    if (comparison->with_callees && !real)
        return;
    if (comparison->with_callees)
        fprintf(file, "\n%s of your own functions, with all that they call:\n",
                comparison->metric.title);
    else
        fprintf(file, "\n%s%s: %s before, %s after\n", comparison->metric.title,
                comparison->per_second ? ", per second" : "",
                format_value(comparison, totals[BEFORE], false).text,
                format_value(comparison, totals[AFTER], false).text);
    if (real)
        fprintf(file, "%10s %10s %17s  %s\n", "before", "after", "change", "function");
    else
        fputs("No function changed by more than noise.\n", file);
    size_t shown = report->full_names ? real : MIN(real, MOST_CHANGES);
    for (size_t i = 0; i < shown; i++)
        print_change(report, comparison, &comparison->changes[i]);
    if (shown < real)
        fprintf(file, "%10s  and %zu more; -v shows them\n", "", real - shown);
    if (!comparison->with_callees && comparison->count > real)
        print_noise(report, comparison->changes + real, comparison->count - real);
}

static void print_side(const struct report *side, const char *title, const struct kind *kind)
{
    fprintf(side->file, "%s (%s): ", title, side->recording->name);
    write_heading(side, kind);
}

struct note_source {
    FILE *file;
    const char *title;
};

static void print_note(void *context, const struct process_row *process, const char *text)
{
    const struct note_source *source = context;
    fprintf(source->file, "Note: %s: %s%s%s\n", source->title, process ? process->label : "",
            process ? ": " : "", text);
}

void write_diff_text(struct report *after, struct report *before,
                     const struct difference *difference)
{
    for (size_t i = 0; i < difference->count; i++)
        for (size_t j = 0; j < difference->items[i].count; j++)
            report_add_name(after, difference->items[i].changes[j].name);
    for (size_t i = 0; i < difference->count; i++) {
        const struct comparison *comparison = &difference->items[i];
        if (!i || strcmp(comparison->kind.name, comparison[-1].kind.name) != 0) {
            fputs(i ? "\n" : "", after->file);
            print_side(before, "Before", &comparison->kind);
            print_side(after, "After", &comparison->kind);
        }
        print_comparison(after, comparison);
    }
    notes_each(before->recording, &before->processes, print_note,
               &(struct note_source){after->file, "before"});
    notes_each(after->recording, &after->processes, print_note,
               &(struct note_source){after->file, "after"});
}
