/* What the page opens with. */
#include "diagnose/diagnose.h"
#include "report/html/page.h"

enum { FUNCTIONS_TO_TRY = 10 };

struct search {
    struct page *page;
    bool found;
};

static void write_straggler(void *context, const struct call_row *row)
{
    struct search *search = context;
    struct report *report = search->page->report;
    struct spread spread = {0};
    if (search->found ||
        !calls_spread(report->recording, &report->processes, row->function, &spread) ||
        !spread_shows_straggler(&spread, row->name))
        return;
    search->found = true;
    char summary[200], evidence[300];
    snprintf(summary, sizeof summary, "Likely straggler: %s.", spread.least->label);
    snprintf(evidence, sizeof evidence, "It waited %s in %.100s, and the median of the others %s.",
             format_time(spread.least_ns).text, row->name,
             format_time(spread.others_median_ns).text);
    json_cells(search->page->json, "ttttt", "spread", summary, evidence, row->name, "");
}

void page_write_findings(struct page *page)
{
    struct report *report = page->report;
    struct findings findings = {0};
    if (can_diagnose(report->recording) && !report->recording->lacks_members)
        diagnose(&findings, report->recording, &report->processes);
    json_text(page->json, "overview", findings.overview ? findings.overview : "");
    json_open_table(page->json, "findings", "kind summary evidence function selection");
    for (size_t i = 0; i < findings.count; i++) {
        const struct finding *finding = &findings.items[i];
        json_cells(page->json, "ttttt", finding->kind, finding->summary,
                   finding->evidence ? finding->evidence : "",
                   finding->place ? finding->place->function : "", finding->selection);
    }
    calls_each(report->recording, BY_FUNCTION, FUNCTIONS_TO_TRY, write_straggler,
               &(struct search){.page = page});
    json_close_table(page->json);
    findings_free(&findings);
}
