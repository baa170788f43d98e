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
        const char *texts[] = {p->label, p->kind, p->engine, p->host, p->command};
        const int64_t numbers[] = {p->id,          p->rank,     p->start_ns / 1000000,
                                   p->duration_ns, p->pause_ns, p->interval,
                                   p->dropped,     p->complete};
        write_values(report->file, texts, COUNT_OF(texts), numbers, COUNT_OF(numbers));
    }
    fputs("],\n", report->file);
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
                     (int64_t[]){spread.least_ns, spread.median_ns, spread.most_ns}, 3);
}

static void write_calls(struct report *report, const char *key, enum grouping grouping,
                        int64_t limit, call_row_handler *write)
{
    fprintf(report->file, "%s:[\n", key);
    calls_each(report->recording, grouping, limit, write, report);
    fputs("],\n", report->file);
}

static void write_tree(const struct report *report, const char *kind)
{
    struct call_tree tree;
    call_tree_load(&tree, report->recording, kind, 0);
    fprintf(report->file, "%s:{functions:[\n", kind);
    for (const struct function_row *row = tree.functions;
         row < tree.functions + tree.function_count; row++)
        write_values(report->file, (const char *[]){row->name, row->library}, 2,
                     (int64_t[]){row->self[WEIGHT], row->total[WEIGHT], row->self[LIVE_WEIGHT],
                                 row->total[LIVE_WEIGHT]},
                     4);
    fputs("],nodes:[\n", report->file);
    for (const struct node *node = tree.nodes; node < tree.nodes + tree.node_count; node++)
        write_values(report->file, NULL, 0,
                     (int64_t[]){(int64_t)node->parent, (int64_t)node->function,
                                 node->total[WEIGHT], node->total[LIVE_WEIGHT]},
                     4);
    fputs("]},\n", report->file);
    call_tree_free(&tree);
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
    write_query(report, "notes",
                db_query(recording, "SELECT * FROM notes WHERE process IN chosen", ""));
    write_query(report, "totals",
                db_query(recording,
                         "SELECT process, sum(weight), sum(live_weight) FROM samples "
                         "WHERE process IN chosen GROUP BY process",
                         ""));
    write_query(report, "heapSizes",
                db_query(recording,
                         "SELECT process, time_ns / 1000000, live_bytes FROM heap_sizes "
                         "WHERE process IN chosen ORDER BY 1, time_ns",
                         ""));
    write_tree(report, "cpu");
    write_tree(report, "heap");
    fprintf(report->file, "};\n%s</script>\n</body>\n</html>\n", page_script);
}
