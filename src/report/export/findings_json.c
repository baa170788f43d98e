/* `perch why --json`. docs/why.md lists the fields. */
#include "diagnose/diagnose.h"
#include "report/export/json.h"

static void put_frame(FILE *file, const char *before, const struct finding_frame *frame)
{
    put_text(file, before, "function", frame ? frame->function : NULL);
    put_text(file, ", ", "file", frame ? frame->file : NULL);
    put_number(file, "line", frame ? frame->line : 0, frame && frame->line);
}

static void put_finding(FILE *file, const struct finding *finding, const char *recording)
{
    AUTO_FREE char *next = finding_next_command(finding, recording);
    put_text(file, "{", "kind", finding->kind);
    put_text(file, ", ", "summary", finding->summary);
    put_text(file, ",\n   ", "evidence", finding->evidence);
    put_text(file, ",\n   ", "next", next);
    put_frame(file, ",\n   ", finding->place);
    put_numbers(file, "pids", finding->pids, finding->pid_count);
    put_numbers(file, "ranks", finding->ranks, finding->rank_count);
    fputs(",\n   \"stack\": [", file);
    for (size_t i = 0; i < finding->depth; i++) {
        put_frame(file, i ? ",\n    {" : "\n    {", &finding->stack[i]);
        put_text(file, ", ", "library", finding->stack[i].library);
        putc('}', file);
    }
    fputs("]}", file);
}

void write_findings_json(struct report *report)
{
    struct findings findings;
    diagnose(&findings, report->recording, &report->processes);
    fputs("{\"findings\": [", report->file);
    for (size_t i = 0; i < findings.count; i++) {
        fputs(i ? ",\n  " : "\n  ", report->file);
        put_finding(report->file, &findings.items[i], report->recording->name);
    }
    fputs("]}\n", report->file);
    findings_free(&findings);
}
