/* CSV, with a row for each process and function. */
#include "report/report.h"

#include <inttypes.h>

/* A spreadsheet runs a cell that starts like a formula, quoted or not. An apostrophe stops it. */
static void write_field(FILE *file, const char *text)
{
    bool formula = *text && strchr("=+-@", text[strspn(text, " ")]);
    bool quoted = formula || text[strcspn(text, ",;\"")];
    fputs(formula ? "\"'" : quoted ? "\"" : "", file);
    for (; *text; text++) {
        if (*text == '"')
            putc('"', file);
        putc(*text, file);
    }
    fputs(quoted ? "\"" : "", file);
}

static void write_row(FILE *file, const struct process_row *process, const char *function,
                      const char *library, const int64_t *numbers, size_t count)
{
    write_field(file, process->host);
    fprintf(file, ",%" PRId64 ",", process->pid);
    if (process->rank >= 0)
        fprintf(file, "%" PRId64, process->rank);
    putc(',', file);
    write_field(file, function);
    putc(',', file);
    write_field(file, library);
    for (size_t i = 0; i < count; i++)
        fprintf(file, ",%" PRId64, numbers[i]);
}

static void write_calls(void *context, const struct call_row *row)
{
    const struct report *report = context;
    const int64_t numbers[] = {row->calls,  row->total_ns, row->p50_ns,  row->p99_ns,
                               row->max_ns, row->self_ns,  row->mean_ns, row->timed};
    write_row(report->file, processes_find(&report->processes, row->process), row->name,
              row->library, numbers, COUNT_OF(numbers));
    putc('\n', report->file);
}

struct column {
    size_t metric;
    bool total;
};

/* Metrics go in pairs, own values before totals. Live blocks have no total. */
static size_t list_columns(const struct kind *kind, struct column columns[2 * MOST_METRICS])
{
    size_t count = 0;
    for (size_t pair = 0; pair < kind->metric_count; pair += 2)
        for (int total = 0; total < 2; total++)
            for (size_t i = pair; i < MIN(pair + 2, kind->metric_count); i++)
                if (!total || kind->metrics[i].field != FIELD_LIVE_COUNT)
                    columns[count++] = (struct column){i, total};
    return count;
}

static void write_process(FILE *file, const struct profile *profile,
                          const struct process_row *process, bool with_lines)
{
    struct column columns[2 * MOST_METRICS];
    size_t row_count, count = list_columns(profile->kind, columns);
    const struct profile_row *rows = profile_rows_of(profile, process->id, &row_count);
    struct call_tree tree;
    call_tree_build(&tree, profile, rows, row_count, TREE_PLAIN);
    for (const struct function_row *row = tree.functions + 1;
         row < tree.functions + tree.function_count; row++) {
        int64_t numbers[COUNT_OF(columns)];
        for (size_t i = 0; i < count; i++)
            numbers[i] = (columns[i].total ? row->total : row->self)[columns[i].metric];
        write_row(file, process, row->name, row->library, numbers, count);
        if (with_lines) {
            putc(',', file);
            write_field(file, profile->frames[row->frame].file);
            fprintf(file, ",%.0" PRId64, profile->frames[row->frame].line);
        }
        putc('\n', file);
    }
    call_tree_free(&tree);
}

static void write_samples(struct report *report, const struct kind *kind)
{
    struct profile profile;
    profile_load(&profile, report->recording, kind);
    bool with_lines = profile_has_python(&profile);
    struct column columns[2 * MOST_METRICS];
    for (size_t i = 0, count = list_columns(kind, columns); i < count; i++) {
        char heading[64];
        snprintf(heading, sizeof heading, "%s_%s", columns[i].total ? "total" : "self",
                 kind->metrics[columns[i].metric].heading);
        putc(',', report->file);
        write_field(report->file, heading);
    }
    fputs(with_lines ? ",file,line\n" : "\n", report->file);
    for (size_t i = 0; i < report->processes.count; i++)
        write_process(report->file, &profile, &report->processes.items[i], with_lines);
    profile_free(&profile);
}

void write_csv(struct report *report)
{
    fputs("host,pid,rank,function,library", report->file);
    if (!report->kinds->has_calls) {
        write_samples(report, report->kinds);
        return;
    }
    fputs(",calls,total_ns,p50_ns,p99_ns,max_ns,self_ns,mean_ns,timed_calls\n", report->file);
    calls_each(report->recording, BY_PROCESS, -1, write_calls, report);
}
