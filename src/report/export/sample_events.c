/* Samples in the Trace Event format: summed by stack on one track, and over time on each thread's.
 */
#include "report/export/trace_events.h"

#include "base/text.h"

#include <inttypes.h>

/* The track on which a profile's stacks are laid side by side, as wide as their weight. */
enum { PROFILE_TRACK = 0 };

#define LONGEST_BRIDGED_GAP INT64_C(20000000)

/* One thread's open slices. Samples that follow each other with the same callers share those. */
struct chart {
    struct event_writer *writer;
    const struct call_tree *tree;
    const struct profile_row *thread;
    size_t open[DEEPEST_TREE];
    size_t depth;
    int64_t end;
};

/* Whatever a file holds, sums and differences of two such times cannot overflow. */
static int64_t bounded(int64_t ns)
{
    return MIN(MAX(ns, 0), INT64_MAX / 2);
}

static FILE *begin_node(struct event_writer *writer, char phase, const struct profile_row *thread,
                        const struct call_tree *tree, size_t index)
{
    const struct node *node = &tree->nodes[index];
    FILE *file = event_begin(
        writer, phase, processes_find(&writer->report->processes, thread->process), thread->tid);
    AUTO_FREE char *label = node_label(tree, node);
    event_labels(file, label, tree->functions[node->function].library);
    return file;
}

static void write_sums(struct event_writer *writer, const struct profile *profile,
                       const struct process_row *process)
{
    static const char *const remarks[UNITS] = {"1 ns is 1", "not a timeline", "1 ns is 1 byte"};
    size_t count, main = profile->kind->main;
    const struct metric *metric = &profile->kind->metrics[main];
    const struct profile_row *rows = profile_rows_of(profile, process->id, &count);
    struct call_tree tree;
    call_tree_build(&tree, profile, rows, count, TREE_STATES | TREE_PYTHON_LINES);
    AUTO_FREE uint64_t *next_start = must_have(calloc(tree.node_count, sizeof *next_start));
    char title[80];
    snprintf(title, sizeof title, "%s by stack (%s)",
             metric->field == FIELD_LIVE_WEIGHT ? "live bytes" : metric->title,
             remarks[metric->unit]);
    event_name(writer, "thread", process, PROFILE_TRACK, title);
    const struct profile_row track = {.process = process->id, .tid = PROFILE_TRACK};
    for (size_t i = 1; i < tree.node_count; i++) {
        const struct node *node = &tree.nodes[i];
        next_start[i] = next_start[node->parent];
        next_start[node->parent] += (uint64_t)node->total[main];
        if (!node->total[main])
            continue;
        FILE *file = begin_node(writer, 'X', &track, &tree, i);
        event_microseconds(file, "ts", next_start[i]);
        event_microseconds(file, "dur", (uint64_t)node->total[main]);
        putc('}', file);
    }
    call_tree_free(&tree);
}

static void close_to(struct chart *chart, size_t depth)
{
    for (; chart->depth > depth; chart->depth--) {
        FILE *file =
            event_begin(chart->writer, 'E',
                        processes_find(&chart->writer->report->processes, chart->thread->process),
                        chart->thread->tid);
        event_start(chart->writer, chart->end);
        putc('}', file);
    }
}

static void add_to_chart(struct chart *chart, const struct profile_row *row, int64_t start,
                         int64_t end)
{
    size_t path[DEEPEST_TREE], length = 0, shared = 0;
    for (size_t node = chart->tree->leaves[row - chart->tree->profile->rows]; node;
         node = chart->tree->nodes[node].parent)
        path[length++] = node;
    bool same_thread =
        chart->thread && chart->thread->process == row->process && chart->thread->tid == row->tid;
    if (same_thread && start - chart->end < MIN((end - start) / 2, LONGEST_BRIDGED_GAP)) {
        start = chart->end;
        while (shared < MIN(length, chart->depth) &&
               chart->open[shared] == path[length - 1 - shared])
            shared++;
    }
    close_to(chart, shared);
    chart->thread = row;
    chart->end = MAX(start, end);
    for (; chart->depth < length; chart->depth++) {
        chart->open[chart->depth] = path[length - 1 - chart->depth];
        FILE *file = begin_node(chart->writer, 'B', row, chart->tree, chart->open[chart->depth]);
        event_start(chart->writer, start);
        putc('}', file);
    }
}

/* A sample that stands for no stretch of time, such as an allocation. */
static void write_instant(const struct chart *chart, const struct profile_row *row,
                          sqlite3_stmt *time)
{
    const struct call_tree *tree = chart->tree;
    const struct kind *kind = tree->profile->kind;
    size_t leaf = tree->leaves[row - tree->profile->rows], own = leaf;
    while (own && !(tree->functions[tree->nodes[own].function].function &&
                    tree->functions[tree->nodes[own].function].function->own))
        own = tree->nodes[own].parent;
    FILE *file = begin_node(chart->writer, 'i', row, tree, own ? own : leaf);
    event_start(chart->writer, db_int(time, 1));
    fputs(",\"s\":\"t\",\"args\":{", file);
    for (size_t i = 0; i < kind->metric_count; i++) {
        fputs(i ? "," : "", file);
        text_write_json(file, kind->metrics[i].heading);
        fprintf(file, ":%" PRId64, db_int(time, 3 + (int)kind->metrics[i].field));
    }
    fputs("}}", file);
}

static void write_times(struct event_writer *writer, const struct profile *profile)
{
    struct recording *recording = writer->report->recording;
    int weight = kind_metric_in(profile->kind, FIELD_WEIGHT);
    bool takes_time = weight >= 0 && profile->kind->metrics[weight].unit == UNIT_NANOSECONDS;
    struct call_tree tree;
    call_tree_build(&tree, profile, profile->rows, profile->row_count,
                    TREE_STATES | TREE_PYTHON_LINES);
    struct table rows = {0};
    for (size_t i = 0; i < profile->row_count; i++)
        table_add(&rows, table_key((uint64_t)profile->rows[i].id, 0))->value = i;
    AUTO_FREE struct chart *chart = must_have(calloc(1, sizeof *chart));
    chart->writer = writer;
    chart->tree = &tree;
    sqlite3_stmt *time = profile_times(profile, recording);
    while (db_next(recording, time) && !ferror(writer->report->file)) {
        const struct entry *entry = table_find(&rows, table_key((uint64_t)db_int(time, 0), 0));
        const struct profile_row *row = entry ? &profile->rows[entry->value] : NULL;
        int64_t at = bounded(db_int(time, 1)), span = bounded(db_int(time, 2));
        if (!row || row->tid == PROFILE_TRACK)
            continue;
        if (takes_time)
            add_to_chart(chart, row,
                         span ? at : at - MIN(at, bounded(db_int(time, 3 + FIELD_WEIGHT))),
                         at + span);
        else
            write_instant(chart, row, time);
    }
    close_to(chart, 0);
    table_free(&rows);
    call_tree_free(&tree);
}

void write_sample_events(struct event_writer *writer, const struct kind *kind)
{
    const struct processes *processes = &writer->report->processes;
    struct profile profile;
    profile_load(&profile, writer->report->recording, kind);
    for (size_t i = 0; i < processes->count; i++)
        if (strcmp(processes->items[i].kind, kind->name) == 0)
            write_sums(writer, &profile, &processes->items[i]);
    write_times(writer, &profile);
    profile_free(&profile);
}
