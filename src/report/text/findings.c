/* What `perch why` has found, in words. */
#include "diagnose/diagnose.h"
#include "report/report.h"

enum { INDENT = 3 };

/* Ends each line at a space, where the terminal would cut a word. */
static void print_wrapped(const struct report *report, const char *text)
{
    size_t room = report->width > (size_t)10 * INDENT ? report->width - INDENT - 1 : SIZE_MAX;
    while (strlen(text) > room) {
        const char *space = memrchr(text, ' ', room + 1);
        if (!space)
            break;
        fprintf(report->file, "%.*s\n%*s", (int)(space - text), text, INDENT, "");
        text = space + 1;
    }
    fprintf(report->file, "%s\n", text);
}

static void print_findings(struct report *report, bool with_commands)
{
    struct findings findings;
    diagnose(&findings, report->recording, &report->processes);
    if (!findings.count)
        fprintf(report->file, "Nothing stands out. %s\n", findings.overview);
    for (size_t i = 0; i < findings.count; i++) {
        const struct finding *finding = &findings.items[i];
        fprintf(report->file, "%zu. ", i + 1);
        print_wrapped(report, finding->summary);
        fprintf(report->file, "%*s", INDENT, "");
        print_wrapped(report, finding->evidence ? finding->evidence : "");
        AUTO_FREE char *next = finding_next_command(finding, report->recording->name);
        if (with_commands)
            fprintf(report->file, "%*sMore: %s\n", INDENT, "", next);
    }
    findings_free(&findings);
}

void write_findings_text(struct report *report)
{
    write_heading(report, &report->kinds[0]);
    putc('\n', report->file);
    print_findings(report, true);
    write_notes(report);
}

/*
 * While the window is still open, a finding would claim more than has been seen. So would one that
 * was drawn without the threads or the ranks that a thread waits for.
 */
void write_why_text(struct report *report, const struct kind *kind, bool brief)
{
    if (!brief && !report->recording->lacks_members) {
        print_findings(report, false);
        putc('\n', report->file);
    }
    write_wall_text(report, kind, brief);
}
