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
    putc('\n', file);
}

static void write_calls(void *context, const struct call_row *row)
{
    const struct report *report = context;
    const int64_t numbers[] = {row->calls,  row->total_ns, row->p50_ns,  row->p99_ns,
                               row->max_ns, row->self_ns,  row->mean_ns, row->timed};
    write_row(report->file, processes_find(&report->processes, row->process), row->name,
              row->library, numbers, COUNT_OF(numbers));
}

static void write_profile(const struct report *report, const struct process_row *process, bool heap)
{
    struct call_tree tree;
    call_tree_load(&tree, report->recording, process->kind, process->id);
    for (const struct function_row *row = tree.functions + 1;
         row < tree.functions + tree.function_count; row++) {
        const int64_t numbers[] = {row->self[COUNT],       row->self[WEIGHT],
                                   row->total[COUNT],      row->total[WEIGHT],
                                   row->self[LIVE_COUNT],  row->self[LIVE_WEIGHT],
                                   row->total[LIVE_WEIGHT]};
        write_row(report->file, process, row->name, row->library, numbers,
                  heap ? COUNT_OF(numbers) : 4);
    }
    call_tree_free(&tree);
}

void write_csv(struct report *report)
{
    fputs("host,pid,rank,function,library,", report->file);
    if (strcmp(report->kind, "trace") == 0) {
        fputs("calls,total_ns,p50_ns,p99_ns,max_ns,self_ns,mean_ns,timed_calls\n", report->file);
        calls_each(report->recording, BY_PROCESS, -1, write_calls, report);
        return;
    }
    bool heap = strcmp(report->kind, "heap") == 0;
    fputs(heap ? "self_blocks,self_bytes,total_blocks,total_bytes,self_live_blocks,self_live_bytes,"
                 "total_live_bytes\n"
               : "self_samples,self_ns,total_samples,total_ns\n",
          report->file);
    for (size_t i = 0; i < report->processes.count; i++)
        write_profile(report, &report->processes.items[i], heap);
}
