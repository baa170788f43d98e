/* The terminal's table by the line that the user can change, whatever that line calls. */
#include "report/report.h"

enum { MOST_LINES = 8, MOST_BRIEF_LINES = 5, LEAST_PERCENT = 1, LEAST_PERCENT_BELOW = 10 };

struct own_line {
    size_t frame;
    int64_t value;
};

/* In a Python program, a line of Python says more than one of an extension, even a package's. */
static size_t line_to_blame(const struct profile *profile, size_t leaf)
{
    size_t python = 0;
    for (size_t frame = leaf; frame; frame = profile->frames[frame].parent) {
        const struct profile_function *function =
            &profile->functions[profile->frames[frame].function];
        if (function->language == LANGUAGE_PYTHON && function->own)
            return frame;
        if (function->language == LANGUAGE_PYTHON && !python)
            python = frame;
    }
    return python ? python : profile_own_frame(profile, leaf);
}

static int by_value(const void *left, const void *right)
{
    const struct own_line *a = left, *b = right;
    if (a->value != b->value)
        return a->value < b->value ? 1 : -1;
    return (a->frame > b->frame) - (a->frame < b->frame);
}

struct own_lines {
    struct own_line *items;
    size_t count;
    int64_t all, below; /* the second is what lies in functions that these lines call */
};

static void gather(struct own_lines *lines, const struct profile *profile,
                   const struct metric *metric)
{
    struct table index = {0};
    for (size_t i = 0; i < profile->row_count; i++) {
        const struct profile_row *row = &profile->rows[i];
        int64_t value = profile_value(row, metric);
        size_t frame = line_to_blame(profile, row->frame);
        const struct profile_frame *place = &profile->frames[frame];
        lines->all = add_or_saturate(lines->all, value);
        if (!frame || !value)
            continue;
        lines->below = add_or_saturate(lines->below, frame != row->frame ? value : 0);
        struct entry *entry = table_add(&index, table_key(place->function, (uint64_t)place->line));
        if (!entry->value) {
            MUST_APPEND(lines->items, lines->count)->frame = frame;
            entry->value = lines->count;
        }
        struct own_line *line = &lines->items[entry->value - 1];
        line->value = add_or_saturate(line->value, value);
    }
    table_free(&index);
    if (lines->items)
        qsort(lines->items, lines->count, sizeof *lines->items, by_value);
}

bool write_own_lines(struct report *report, const struct profile *profile, bool brief)
{
    const struct metric *metric = &profile->kind->metrics[profile->kind->main];
    struct own_lines lines = {0};
    gather(&lines, profile, metric);
    bool python = profile_has_python(profile);
    bool wanted =
        lines.count && (python || percent_of(lines.below, lines.all) >= LEAST_PERCENT_BELOW);
    if (wanted)
        fprintf(report->file,
                "%s%s by line of your own code, with all that it calls in libraries:\n",
                python ? "" : "\n", metric->title);
    for (size_t i = 0; wanted && i < MIN(lines.count, brief ? MOST_BRIEF_LINES : MOST_LINES); i++) {
        const struct profile_frame *frame = &profile->frames[lines.items[i].frame];
        const struct profile_function *function = &profile->functions[frame->function];
        double share = percent_of(lines.items[i].value, lines.all);
        if (i && share < LEAST_PERCENT)
            break;
        char tail[256];
        snprintf(tail, sizeof tail, "  %.200s%s",
                 frame->line ? format_line(frame).text : function->library,
                 function->own ? "" : " (in a package)");
        int used = fprintf(report->file, "%6.1f%% %10s  ", share,
                           format_amount(lines.items[i].value, metric->unit).text);
        print_name(report, (size_t)used, function->name, tail);
    }
    free(lines.items);
    return wanted;
}
