/* The terminal's tables of samples by function. */
#include "report/text/workers.h"

#include <inttypes.h>

enum { MOST_FUNCTIONS = 25, MOST_STACKS = 3, WIDE_TERMINAL = 100, MOST_PROCESSES = 64 };

struct view {
    struct report *report;
    struct profile profile;
    struct call_tree tree;
    const struct metric *main;
    bool brief;
};

/* The value of the metric in this field, or 0 if the kind has none. */
static int64_t value_in(const struct kind *kind, const int64_t *values, enum field field)
{
    int metric = kind_metric_in(kind, field);
    return metric < 0 ? 0 : values[metric];
}

/* The total of a heap is what was allocated, as against what is live. */
static int64_t chosen_key(const struct view *view, const struct function_row *row)
{
    const struct kind *kind = view->profile.kind;
    if (view->report->order == ORDER_COUNT)
        return value_in(kind, row->self, FIELD_COUNT);
    if (view->report->order != ORDER_TOTAL)
        return 0;
    return view->main->field == FIELD_LIVE_WEIGHT ? value_in(kind, row->self, FIELD_WEIGHT)
                                                  : row->total[kind->main];
}

static int in_order(const void *left, const void *right, void *context)
{
    const struct view *view = context;
    const struct kind *kind = view->profile.kind;
    const struct function_row *a = left, *b = right;
    /* Functions that only call others would crowd out the rest. */
    if (view->report->order == ORDER_NAME) {
        int idle = !value_in(kind, a->self, FIELD_COUNT) - !value_in(kind, b->self, FIELD_COUNT);
        return idle ? idle : strcmp(a->name, b->name);
    }
    const int64_t keys[][2] = {
        {chosen_key(view, a), chosen_key(view, b)},
        {a->self[kind->main], b->self[kind->main]},
        {value_in(kind, a->self, FIELD_WEIGHT), value_in(kind, b->self, FIELD_WEIGHT)},
        {value_in(kind, a->total, FIELD_WEIGHT), value_in(kind, b->total, FIELD_WEIGHT)}};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? 1 : -1;
    return strcmp(a->name, b->name);
}

/* Returns how many of them to show. */
static size_t sort_functions(const struct view *view, struct function_row **sorted)
{
    size_t count = view->tree.function_count - 1;
    *sorted = must_have(calloc(count + 1, sizeof **sorted));
    memcpy(*sorted, view->tree.functions + 1, count * sizeof **sorted);
    qsort_r(*sorted, count, sizeof **sorted, in_order, (void *)view);
    return view->report->full_names ? count
                                    : MIN(count, MIN((size_t)view->report->limit, MOST_FUNCTIONS));
}

static void print_function(const struct view *view, int used, const struct function_row *row)
{
    struct phrase line = format_line(&view->profile.frames[row->frame]);
    bool python = row->function->language == LANGUAGE_PYTHON && *line.text;
    bool with_line = !python && row->function->own && *line.text;
    /* On a narrow terminal, the user's line says enough without the library. */
    bool narrow = view->report->width && view->report->width < WIDE_TERMINAL;
    char tail[2 * sizeof line.text + 16] = "";
    int length = 0;
    if (*row->library && !(with_line && narrow))
        length = snprintf(tail, sizeof tail, "  (%.199s)", python ? line.text : row->library);
    if (with_line)
        snprintf(tail + length, sizeof tail - (size_t)length, "  %s", line.text);
    print_name(view->report, (size_t)used, row->name, tail);
}

static void print_shares(const struct view *view)
{
    FILE *file = view->report->file;
    size_t main = view->profile.kind->main;
    int64_t all = view->tree.nodes->total[main];
    AUTO_FREE struct function_row *sorted = NULL;
    size_t count = sort_functions(view, &sorted);
    fprintf(file, "%7s %7s %9s  %s\n", "self", "total",
            view->main->unit == UNIT_NANOSECONDS ? "self time" : view->main->heading, "function");
    for (const struct function_row *row = sorted; row < sorted + count; row++) {
        int used = fprintf(file, "%6.1f%% %6.1f%% %9s  ", percent_of(row->self[main], all),
                           percent_of(row->total[main], all),
                           format_amount(row->self[main], view->main->unit).text);
        print_function(view, used, row);
    }
}

static void print_allocators(const struct view *view)
{
    FILE *file = view->report->file;
    const struct kind *kind = view->profile.kind;
    AUTO_FREE struct function_row *sorted = NULL;
    size_t count = sort_functions(view, &sorted);
    fprintf(file, "%10s %11s %10s %11s  %s\n", "live", "blocks", "allocated", "blocks",
            "allocating function");
    for (const struct function_row *row = sorted;
         row < sorted + count && value_in(kind, row->self, FIELD_COUNT); row++) {
        int used = fprintf(file, "%10s %11" PRId64 " %10s %11" PRId64 "  ",
                           format_bytes(value_in(kind, row->self, FIELD_LIVE_WEIGHT)).text,
                           value_in(kind, row->self, FIELD_LIVE_COUNT),
                           format_bytes(value_in(kind, row->self, FIELD_WEIGHT)).text,
                           value_in(kind, row->self, FIELD_COUNT));
        print_function(view, used, row);
    }
}

/* The allocating function is often just a wrapper, so the largest live stacks are shown whole. */
static void print_live_stacks(struct view *view)
{
    struct call_tree *tree = &view->tree;
    const struct kind *kind = view->profile.kind;
    for (int shown = 0; shown < MOST_STACKS; shown++) {
        struct node *top = tree->nodes;
        for (size_t i = 1; i < tree->node_count; i++)
            if (tree->nodes[i].self[kind->main] > top->self[kind->main])
                top = &tree->nodes[i];
        if (!top->self[kind->main])
            return;
        fprintf(view->report->file, "\n%s live in %" PRId64 " blocks, from:\n",
                format_bytes(top->self[kind->main]).text,
                value_in(kind, top->self, FIELD_LIVE_COUNT));
        top->self[kind->main] = 0;
        print_stack(view->report, &view->profile, top->frame, 4);
    }
}

static int by_value(const void *left, const void *right)
{
    const struct process_total *a = left, *b = right;
    if (a->value != b->value)
        return a->value < b->value ? 1 : -1;
    return (a->process > b->process) - (a->process < b->process);
}

static void print_by_process(const struct view *view)
{
    const struct report *report = view->report;
    AUTO_FREE struct process_total *totals = NULL;
    size_t count = 0;
    for (size_t i = 0; i < report->processes.count; i++) {
        const struct process_row *process = &report->processes.items[i];
        if (strcmp(process->kind, view->profile.kind->name) == 0)
            *MUST_APPEND(totals, count) = (struct process_total){
                .process = process,
                .value = profile_process_total(&view->profile, process->id, view->main)};
    }
    if (count < 2)
        return;
    count = group_workers(report, totals, count);
    qsort(totals, count, sizeof *totals, by_value);
    fprintf(report->file, "\n%s by process, most first:\n", view->main->title);
    for (size_t i = 0; i < count; i++) {
        if (report->limit < 0 || i < MOST_PROCESSES / 2 || i + MOST_PROCESSES / 2 >= count) {
            fprintf(report->file, "%10s  ", format_amount(totals[i].value, view->main->unit).text);
            print_workers(report->file, &totals[i]);
        } else if (i == MOST_PROCESSES / 2) {
            fprintf(report->file, "%10s  and %zu between\n", "", count - MOST_PROCESSES);
        }
    }
}

static void view_begin(struct view *view, struct report *report, const struct kind *kind,
                       bool brief)
{
    *view = (struct view){.report = report, .main = &kind->metrics[kind->main], .brief = brief};
    profile_load(&view->profile, report->recording, kind);
    call_tree_build(&view->tree, &view->profile, view->profile.rows, view->profile.row_count,
                    TREE_PYTHON_LINES);
}

static void view_end(struct view *view)
{
    if (!view->brief)
        print_by_process(view);
    call_tree_free(&view->tree);
    profile_free(&view->profile);
}

/* Ends the line of totals, and prints the tables. With Python, native functions say the least. */
static void print_tables(const struct view *view, void (*print_functions)(const struct view *view))
{
    const struct call_tree *tree = &view->tree;
    const struct kind *kind = view->profile.kind;
    FILE *file = view->report->file;
    int weight = kind_metric_in(kind, FIELD_WEIGHT);
    size_t metric = weight < 0 ? kind->main : (size_t)weight;
    for (size_t i = tree->nodes->first_child; i; i = tree->nodes[i].next_sibling)
        if (strcmp(tree->functions[tree->nodes[i].function].name, "[truncated]") == 0)
            fprintf(file, "; %.1f%% of the stacks are truncated",
                    percent_of(tree->nodes[i].total[metric], tree->nodes->total[metric]));
    putc('\n', file);
    if (tree->node_count < 2)
        return;
    bool python = profile_has_python(&view->profile);
    if (python && write_own_lines(view->report, &view->profile, view->brief))
        putc('\n', file);
    print_functions(view);
    if (!python && !view->brief)
        write_own_lines(view->report, &view->profile, false);
}

void write_functions_text(struct report *report, const struct kind *kind, bool brief)
{
    struct view view;
    view_begin(&view, report, kind, brief);
    const int64_t *all = view.tree.nodes->total;
    int count = kind_metric_in(kind, FIELD_COUNT);
    fprintf(report->file, "%" PRId64 " %s", value_in(kind, all, FIELD_COUNT),
            count < 0 ? "samples" : kind->metrics[count].heading);
    if ((int)kind->main != count)
        fprintf(report->file, ", %s of %s", format_amount(all[kind->main], view.main->unit).text,
                view.main->title);
    print_tables(&view, print_shares);
    view_end(&view);
}

void write_allocations_text(struct report *report, const struct kind *kind, bool brief)
{
    struct view view;
    view_begin(&view, report, kind, brief);
    const int64_t *all = view.tree.nodes->total;
    fprintf(report->file, "%s allocated, of which %s is still live",
            format_bytes(value_in(kind, all, FIELD_WEIGHT)).text,
            format_bytes(value_in(kind, all, FIELD_LIVE_WEIGHT)).text);
    print_tables(&view, print_allocators);
    if (!brief)
        print_live_stacks(&view);
    view_end(&view);
}
