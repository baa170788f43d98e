/* The terminal's tables for CPU and heap profiles. */
#include "report/report.h"

#include <inttypes.h>

enum { MOST_FUNCTIONS = 25, MOST_STACKS = 3, MOST_FRAMES = 12, MOST_PROCESSES = 64 };

static int by_own_share(const void *left, const void *right)
{
    static const enum metric order[] = {LIVE_WEIGHT, WEIGHT};
    const struct function_row *a = left, *b = right;
    for (size_t i = 0; i < COUNT_OF(order); i++)
        if (a->self[order[i]] != b->self[order[i]])
            return a->self[order[i]] < b->self[order[i]] ? 1 : -1;
    return (a->total[WEIGHT] < b->total[WEIGHT]) - (a->total[WEIGHT] > b->total[WEIGHT]);
}

static double percent(int64_t part, int64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

static void print_function(FILE *file, const struct function_row *row, const struct node *root,
                           bool heap)
{
    if (heap)
        fprintf(file, "%10s %11" PRId64 " %10s %11" PRId64,
                format_bytes(row->self[LIVE_WEIGHT]).text, row->self[LIVE_COUNT],
                format_bytes(row->self[WEIGHT]).text, row->self[COUNT]);
    else
        fprintf(file, "%6.1f%% %6.1f%% %9s", percent(row->self[WEIGHT], root->total[WEIGHT]),
                percent(row->total[WEIGHT], root->total[WEIGHT]),
                format_time(row->self[WEIGHT]).text);
    fprintf(file, "  %.160s%s%s%s\n", row->name, *row->library ? "  (" : "", row->library,
            *row->library ? ")" : "");
}

static void print_functions(const struct report *report, const struct call_tree *tree, bool heap)
{
    size_t count = tree->function_count - 1;
    AUTO_FREE struct function_row *sorted = must_have(calloc(count + 1, sizeof *sorted));
    memcpy(sorted, tree->functions + 1, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, by_own_share);
    if (heap)
        fprintf(report->file, "%10s %11s %10s %11s  %s\n", "live", "blocks", "allocated", "blocks",
                "allocating function");
    else
        fprintf(report->file, "%7s %7s %9s  %s\n", "self", "total", "self time", "function");
    size_t limit = MIN((size_t)report->limit, MOST_FUNCTIONS);
    for (size_t i = 0; i < MIN(count, limit) && (!heap || sorted[i].self[COUNT]); i++)
        print_function(report->file, &sorted[i], tree->nodes, heap);
}

/* The allocating function is often just a wrapper, so the largest live stacks are shown whole. */
static void print_live_stacks(FILE *file, struct call_tree *tree)
{
    for (int shown = 0; shown < MOST_STACKS; shown++) {
        struct node *top = tree->nodes;
        for (size_t i = 1; i < tree->node_count; i++)
            if (tree->nodes[i].self[LIVE_WEIGHT] > top->self[LIVE_WEIGHT])
                top = &tree->nodes[i];
        if (!top->self[LIVE_WEIGHT])
            return;
        fprintf(file, "\n%s live in %" PRId64 " blocks, from:\n",
                format_bytes(top->self[LIVE_WEIGHT]).text, top->self[LIVE_COUNT]);
        top->self[LIVE_WEIGHT] = 0;
        for (int depth = 0; top != tree->nodes && depth <= MOST_FRAMES;
             depth++, top = &tree->nodes[top->parent])
            fprintf(file, "    %.160s\n",
                    depth < MOST_FRAMES ? tree->functions[top->function].name : "...");
    }
}

static void print_by_process(struct report *report, const char *kind, bool heap)
{
    sqlite3_stmt *row = db_query(
        report->recording,
        "SELECT p.id, coalesce(value, 0) FROM processes p LEFT JOIN (SELECT process, "
        "sum(iif(?, live_weight, weight)) value FROM samples GROUP BY process) ON process = p.id "
        "WHERE kind = ? AND p.id IN chosen ORDER BY 2 DESC",
        "it", (int64_t)heap, kind);
    fprintf(report->file, "\n%s by process, most first:\n", heap ? "Live memory" : "CPU time");
    size_t count = processes_of_kind(&report->processes, kind);
    for (size_t i = 0; db_next(report->recording, row); i++) {
        const struct process_row *process = processes_find(&report->processes, db_int(row, 0));
        if (report->limit < 0 || i < MOST_PROCESSES / 2 || i + MOST_PROCESSES / 2 >= count)
            fprintf(report->file, "%10s  %s %.40s\n",
                    (heap ? format_bytes : format_time)(db_int(row, 1)).text, process->label,
                    process->command);
    }
}

void write_stacks_text(struct report *report, const char *kind, bool brief)
{
    bool heap = strcmp(kind, "heap") == 0;
    struct call_tree tree;
    call_tree_load(&tree, report->recording, kind, 0);
    const int64_t *all = tree.nodes->total;
    int64_t truncated = 0;
    for (size_t i = tree.nodes->first_child; i; i = tree.nodes[i].next_sibling)
        if (strcmp(tree.functions[tree.nodes[i].function].name, "[truncated]") == 0)
            truncated = tree.nodes[i].total[WEIGHT];
    if (heap)
        fprintf(report->file, "%s allocated, of which %s is still live",
                format_bytes(all[WEIGHT]).text, format_bytes(all[LIVE_WEIGHT]).text);
    else
        fprintf(report->file, "%" PRId64 " samples, %s of CPU time", all[COUNT],
                format_time(all[WEIGHT]).text);
    if (truncated)
        fprintf(report->file, "; %.1f%% of the stacks are truncated",
                percent(truncated, all[WEIGHT]));
    putc('\n', report->file);
    if (tree.node_count > 1)
        print_functions(report, &tree, heap);
    if (heap && !brief)
        print_live_stacks(report->file, &tree);
    if (!brief && processes_of_kind(&report->processes, kind) > 1)
        print_by_process(report, kind, heap);
    call_tree_free(&tree);
}
