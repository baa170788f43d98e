/* One offline page: the recording's summary as data, and the script that draws it. */
#include "base/text.h"
#include "report/report.h"

#include <inttypes.h>
#include <math.h>

extern const char page_style[], page_script[];

enum { MOST_DETAIL_ROWS = 20000, HISTOGRAM_BINS = 96 };

/* Writes an array. Every list ends in a comma, which JavaScript allows. */
static void write_values(FILE *file, const char *const *texts, size_t text_count,
                         const int64_t *numbers, size_t number_count)
{
    putc('[', file);
    for (size_t i = 0; i < text_count; i++) {
        text_write_json(file, texts[i]);
        putc(',', file);
    }
    for (size_t i = 0; i < number_count; i++)
        fprintf(file, "%" PRId64 ",", numbers[i]);
    fputs("],\n", file);
}

static void write_query(const struct report *report, const char *key, sqlite3_stmt *row)
{
    fprintf(report->file, "%s:[\n", key);
    while (db_next(report->recording, row)) {
        putc('[', report->file);
        for (int i = 0; i < sqlite3_column_count(row); i++) {
            AUTO_FREE char *text =
                sqlite3_column_type(row, i) == SQLITE_INTEGER ? NULL : db_text(row, i);
            if (text)
                text_write_json(report->file, text);
            else
                fprintf(report->file, "%" PRId64, db_int(row, i));
            putc(',', report->file);
        }
        fputs("],\n", report->file);
    }
    fputs("],\n", report->file);
}

static void write_processes(const struct report *report)
{
    fputs("processes:[\n", report->file);
    for (size_t i = 0; i < report->processes.count; i++) {
        const struct process_row *p = &report->processes.items[i];
        struct phrase method = {""};
        for (size_t j = 0; j < report->kind_count; j++)
            if (strcmp(report->kinds[j].name, p->kind) == 0)
                method = format_method(p, &report->kinds[j]);
        const char *texts[] = {p->label, p->kind, method.text, p->host, p->command};
        const int64_t numbers[] = {p->id, p->start_ns / 1000000, p->duration_ns};
        write_values(report->file, texts, COUNT_OF(texts), numbers, COUNT_OF(numbers));
    }
    fputs("],\n", report->file);
}

static void write_note(void *context, const struct process_row *process, const char *text)
{
    const struct report *report = context;
    write_values(report->file, (const char *[]){process ? process->label : "", text}, 2, NULL, 0);
}

/* The row's figures, its first bin, and then the bins: two to each power of two. */
static void write_call(void *context, const struct call_row *row)
{
    const struct report *report = context;
    const char *texts[] = {row->name, row->library, row->thread_name};
    enum { FIGURES = 10 };
    int64_t numbers[FIGURES + HISTOGRAM_BINS] = {row->process,  row->tid,     row->calls,
                                                 row->total_ns, row->self_ns, row->mean_ns,
                                                 row->p50_ns,   row->p99_ns,  row->max_ns};
    size_t used = 0;
    for (const struct bucket *bucket = row->buckets;
         bucket && bucket < row->buckets + row->bucket_count; bucket++) {
        int64_t bin = (int64_t)(2 * log2(fmax((bucket->low_ns + bucket->high_ns) / 2, 1)));
        if (!used)
            numbers[FIGURES - 1] = bin;
        size_t at = (size_t)MIN(MAX(bin - numbers[FIGURES - 1], 0), HISTOGRAM_BINS - 1);
        numbers[FIGURES + at] =
            (int64_t)fmin((double)numbers[FIGURES + at] + fmax(bucket->count, 0), 0x1p60);
        used = MAX(used, at + 1);
    }
    write_values(report->file, texts, COUNT_OF(texts), numbers, FIGURES + used);
}

static void write_spread(void *context, const struct call_row *row)
{
    const struct report *report = context;
    struct spread spread = {0};
    if (calls_spread(report->recording, &report->processes, row->function, &spread))
        write_values(report->file,
                     (const char *[]){row->name, spread.least->label, spread.most->label}, 3,
                     (int64_t[]){spread.least_ns, spread.median_ns, spread.most_ns,
                                 spread_shows_straggler(&spread, row->name)},
                     4);
}

static void write_calls(struct report *report, const char *key, enum grouping grouping,
                        int64_t limit, call_row_handler *write)
{
    fprintf(report->file, "%s:[\n", key);
    calls_each(report->recording, grouping, limit, write, report);
    fputs("],\n", report->file);
}

static void write_tree(FILE *file, const struct profile *profile)
{
    size_t count = profile->kind->metric_count;
    struct call_tree tree;
    call_tree_build(&tree, profile, profile->rows, profile->row_count,
                    TREE_STATES | TREE_PYTHON_LINES);
    int64_t numbers[3 + 2 * MOST_METRICS];
    fputs("functions:[\n", file);
    for (const struct function_row *row = tree.functions;
         row < tree.functions + tree.function_count; row++) {
        memcpy(numbers, row->self, sizeof row->self);
        memcpy(numbers + count, row->total, sizeof row->total);
        struct phrase line = format_line(&profile->frames[row->frame]);
        write_values(file, (const char *[]){row->name, row->library, line.text}, 3, numbers,
                     2 * count);
    }
    fputs("],nodes:[\n", file);
    for (const struct node *node = tree.nodes; node < tree.nodes + tree.node_count; node++) {
        const struct profile_frame *frame = &profile->frames[node->frame];
        numbers[0] = (int64_t)node->parent;
        numbers[1] = (int64_t)node->function;
        numbers[2] =
            profile->functions[frame->function].language == LANGUAGE_PYTHON ? frame->line : 0;
        memcpy(numbers + 3, node->total, sizeof node->total);
        write_values(file, NULL, 0, numbers, 3 + count);
    }
    fputs("],\n", file);
    call_tree_free(&tree);
}

static void write_samples(const struct report *report, const struct kind *kind)
{
    FILE *file = report->file;
    struct profile profile;
    profile_load(&profile, report->recording, kind);
    fprintf(file, "main:%zu,metrics:[\n", kind->main);
    for (const struct metric *metric = kind->metrics; metric < kind->metrics + kind->metric_count;
         metric++)
        write_values(file, (const char *[]){metric->title, unit_words[metric->unit]}, 2, NULL, 0);
    fputs("],totals:[\n", file);
    for (size_t i = 0; i < report->processes.count; i++) {
        int64_t id = report->processes.items[i].id;
        if (strcmp(report->processes.items[i].kind, kind->name) == 0)
            write_values(
                file, NULL, 0,
                (int64_t[]){id, profile_process_total(&profile, id, &kind->metrics[kind->main])},
                2);
    }
    fputs("],\n", file);
    write_tree(file, &profile);
    profile_free(&profile);
}

static void write_kinds(const struct report *report)
{
    fputs("kinds:[\n", report->file);
    for (const struct kind *kind = report->kinds; kind < report->kinds + report->kind_count;
         kind++) {
        fprintf(report->file, "{hasCalls:%d,force:", kind->has_calls);
        text_write_json(report->file, format_force(&report->processes, kind).text);
        putc(',', report->file);
        if (kind->metric_count)
            write_samples(report, kind);
        fputs("},\n", report->file);
    }
    fputs("],\n", report->file);
}

void write_html(struct report *report)
{
    struct recording *recording = report->recording;
    bool many = report->processes.count > 1;
    fprintf(report->file,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
            "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
            "<title>perch report</title>\n<style>\n%s</style>\n<body>\n<script>\nconst data = {\n",
            page_style);
    write_processes(report);
    write_calls(report, "byFunction", BY_FUNCTION, -1, write_call);
    write_calls(report, "byProcess", BY_PROCESS, many ? MOST_DETAIL_ROWS : 0, write_call);
    write_calls(report, "byThread", BY_THREAD, MOST_DETAIL_ROWS, write_call);
    write_calls(report, "spread", BY_FUNCTION, many ? 50 : 0, write_spread);
    write_query(report, "inFlight", calls_in_flight(recording));
    write_query(report, "callTotals", calls_by_process(recording));
    fprintf(report->file, "callsHaveThreads:%d,notes:[\n", calls_have_threads(recording));
    notes_each(recording, &report->processes, write_note, report);
    fputs("],\n", report->file);
    write_query(report, "heapSizes",
                db_query(recording,
                         "SELECT process, time_ns / 1000000, live_bytes FROM heap_sizes "
                         "ORDER BY 1, time_ns",
                         ""));
    write_kinds(report);
    fprintf(report->file, "};\n%s</script>\n</body>\n</html>\n", page_script);
}
