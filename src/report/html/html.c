/* One offline page: its style, the data of one recording or two, and the scripts that draw it. */
#include "recording/difference.h"
#include "report/html/tree.h"
#include "report/threads.h"

extern const char page_style[], page_script[];

enum { LONGEST_COMMAND = 300, MOST_NOTES = 5000, MOST_CHANGES = 5000 };

static void write_processes(const struct page *page)
{
    const struct processes *processes = &page->report->processes;
    json_open_table(page->json, "processes",
                    "label kind host pid rank command start duration interval hasTimes");
    for (size_t i = 0; i < processes->count; i++) {
        const struct process_row *process = &processes->items[i];
        char command[LONGEST_COMMAND];
        snprintf(command, sizeof command, "%s", process->command);
        json_cells(page->json, "tttiitdiib", process->label, process->kind, process->host,
                   process->pid, process->rank, command, page_time(page, process->start_ns),
                   process->duration_ns, process->interval,
                   process->kind_has_calls ? process->has_timeline : process->has_sample_times);
    }
    json_close_table(page->json);
}

struct note_writer {
    struct page *page;
    size_t count;
};

static void write_note(void *context, const struct process_row *process, const char *text)
{
    struct note_writer *writer = context;
    if (writer->count++ < MOST_NOTES)
        json_cells(writer->page->json, "tt", process ? process->label : "", text);
}

static void write_note_table(struct page *page)
{
    struct note_writer writer = {.page = page};
    json_open_table(page->json, "notes", "process text");
    notes_each(page->report->recording, &page->report->processes, write_note, &writer);
    json_close_table(page->json);
    if (writer.count > MOST_NOTES)
        page_thinned(page, "Only %d of %zu notes are here.", MOST_NOTES, writer.count);
}

static void describe_kind(const struct page *page, const struct kind *kind)
{
    static const char *const fields[FIELDS] = {"count", "weight", "liveCount", "liveWeight"};
    const struct processes *processes = &page->report->processes;
    struct json *json = page->json;
    struct phrase method = {""};
    for (size_t i = processes->count; i-- > 0;)
        if (strcmp(processes->items[i].kind, kind->name) == 0)
            method = format_method(&processes->items[i], kind);
    json_text(json, "name", kind->name);
    json_text(json, "method", method.text);
    json_text(json, "force", format_force(processes, kind).text);
    json_number(json, "main", (int64_t)kind->main);
    json_open_table(json, "metrics", "name title unit field state");
    for (const struct metric *metric = kind->metrics; metric < kind->metrics + kind->metric_count;
         metric++)
        json_cells(json, "ttttz", metric->name, metric->title, unit_words[metric->unit],
                   fields[metric->field], (size_t)metric->state);
    json_close_table(json);
}

static bool has_states(const struct profile *profile)
{
    for (size_t i = 0; i < profile->row_count; i++)
        if (profile->rows[i].state != STATE_NONE)
            return true;
    return false;
}

static void write_kind(struct page *page, const struct kind *kind)
{
    struct thread_view view;
    struct page_tree tree;
    thread_view_begin(&view, page->report, kind);
    page_tree_begin(&tree, &view.profile);
    json_open(page->json, NULL, '{');
    describe_kind(page, kind);
    /* Samples come first, since thinning them starts the tree afresh. */
    if (kind->metric_count)
        page_write_samples(page, &tree, has_states(&view.profile) ? &view : NULL);
    if (kind->has_calls)
        page_write_calls(page, &tree);
    if (strcmp(kind->view, "stacks") == 0)
        page_write_groups(page, &tree, &view);
    page_write_deadlocks(page, &view);
    page_tree_write(&tree, page);
    json_close(page->json, '}');
    page_tree_free(&tree);
    thread_view_end(&view);
}

static void write_recording(struct json *json, struct report *report, size_t shares, bool is_side)
{
    struct page page;
    page_begin(&page, report, json, shares);
    page.is_side = is_side;
    json_open(json, NULL, '{');
    if (is_side)
        json_text(json, "name", report->recording->name);
    json_number(json, "startMilliseconds", page.start_ns / 1000000);
    json_number(json, "slot", page.slot_ns);
    json_number(json, "slotCount", (int64_t)page.slot_count);
    write_processes(&page);
    write_note_table(&page);
    json_open(json, "kinds", '[');
    for (size_t i = 0; i < report->kind_count; i++)
        write_kind(&page, &report->kinds[i]);
    json_close(json, ']');
    if (!is_side) {
        page_write_findings(&page);
        page_write_curves(&page);
    }
    page_end(&page);
    json_close(json, '}');
}

static void write_comparison(struct json *json, const struct comparison *comparison)
{
    json_open(json, NULL, '{');
    json_text(json, "kind", comparison->kind.name);
    json_text(json, "title", comparison->metric.title);
    json_text(json, "unit", unit_words[comparison->metric.unit]);
    json_number(json, "perSecond", comparison->per_second);
    json_number(json, "withCallees", comparison->with_callees);
    json_number(json, "ofCalls", comparison->of_calls);
    json_number(json, "count", (int64_t)comparison->count);
    json_real(json, "secondsBefore", comparison->seconds[BEFORE]);
    json_real(json, "secondsAfter", comparison->seconds[AFTER]);
    json_real(json, "before", comparison->totals[BEFORE]);
    json_real(json, "after", comparison->totals[AFTER]);
    json_open_table(json, "changes",
                    "name where before after meanBefore meanAfter rateBefore rateAfter size real");
    for (size_t i = 0; i < MIN(comparison->count, MOST_CHANGES); i++) {
        const struct change *change = &comparison->changes[i];
        json_cells(json, "ttdddddddb", change->name, change->where, change->values[BEFORE],
                   change->values[AFTER], change->means[BEFORE], change->means[AFTER],
                   change->rates[BEFORE], change->rates[AFTER], change->size, change->is_real);
    }
    json_close_table(json);
    json_close(json, '}');
}

static void open_document(struct json *json)
{
    fprintf(
        json->file,
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
        "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
        "<title>perch</title>\n<style>\n%s</style>\n<body>\n"
        "<noscript>This page needs JavaScript. perch report prints the same as text.</noscript>\n"
        "<script type=\"application/json\" id=\"data\">\n",
        page_style);
    json_open(json, NULL, '{');
    json_open(json, "states", '[');
    for (enum thread_state state = STATE_NONE; state < STATES; state++)
        json_text(json, NULL, state_words[state] ? state_words[state] : "");
    json_close(json, ']');
}

static void close_document(struct json *json)
{
    json_close(json, '}');
    fprintf(json->file, "\n</script>\n<script>\n'use strict';\n%s</script>\n</body>\n</html>\n",
            page_script);
}

void write_html(struct report *report)
{
    struct json json = {.file = report->file};
    open_document(&json);
    json_open(&json, "recordings", '[');
    write_recording(&json, report, report->kind_count, false);
    json_close(&json, ']');
    close_document(&json);
}

void write_diff_html(struct report *after, struct report *before,
                     const struct difference *difference)
{
    struct json json = {.file = after->file};
    open_document(&json);
    json_open(&json, "recordings", '[');
    write_recording(&json, before, before->kind_count + after->kind_count, true);
    write_recording(&json, after, before->kind_count + after->kind_count, true);
    json_close(&json, ']');
    json_open(&json, "comparisons", '[');
    for (size_t i = 0; i < difference->count; i++)
        write_comparison(&json, &difference->items[i]);
    json_close(&json, ']');
    close_document(&json);
}
