#include "report/html/page.h"

#include <math.h>
#include <stdarg.h>

enum { MOST_SLOTS = 300, FEWEST_SLOTS = 10, MOST_THREAD_SLOTS = 125000 };

/* A slot's length is a round number, so that the ends of a selection are too. */
static void choose_slots(struct page *page)
{
    struct recording *recording = page->report->recording;
    size_t threads = (size_t)db_run(recording, "SELECT count(*) FROM threads", "");
    threads = MAX(threads, page->report->processes.count) + 1;
    size_t most = MIN(MAX(MOST_THREAD_SLOTS / threads, FEWEST_SLOTS), MOST_SLOTS);
    double span = fmin(fmax(page_time(page, recording_end(recording)), 1), 0x1p60);
    page->slot_ns = 1000000;
    for (int step = 0; span / (double)page->slot_ns > (double)most; step++)
        page->slot_ns = step % 3 == 1 ? page->slot_ns / 2 * 5 : page->slot_ns * 2;
    page->slot_count = (size_t)ceil(span / (double)page->slot_ns);
}

void page_begin(struct page *page, struct report *report, struct json *json, size_t shares)
{
    *page = (struct page){.report = report,
                          .json = json,
                          .shares = MAX(shares, 1),
                          .start_ns = recording_start(report->recording)};
    choose_slots(page);
}

void page_end(struct page *page)
{
    json_open_table(page->json, "threads", "process tid name");
    for (size_t i = 0; i < page->thread_count; i++) {
        struct page_thread *thread = &page->threads[i];
        json_cells(page->json, "iit", page_process(page, thread->process), thread->tid,
                   thread->name);
        free(thread->name);
    }
    json_close_table(page->json);
    json_open(page->json, "thinnings", '[');
    for (size_t i = 0; i < page->thinning_count; i++) {
        json_text(page->json, NULL, page->thinnings[i]);
        free(page->thinnings[i]);
    }
    json_close(page->json, ']');
    free(page->threads);
    free(page->thinnings);
    table_free(&page->thread_index);
}

size_t page_room(const struct page *page, size_t limit)
{
    return limit / page->shares;
}

int64_t page_process(const struct page *page, int64_t id)
{
    const struct entry *entry = table_find(&page->report->processes.index, (uint64_t)id);
    return entry ? (int64_t)entry->value : -1;
}

size_t page_thread(struct page *page, int64_t process, int64_t tid, const char *name)
{
    struct entry *entry =
        table_add(&page->thread_index, table_key((uint64_t)process, (uint64_t)tid));
    if (!entry->value) {
        *MUST_APPEND(page->threads, page->thread_count) =
            (struct page_thread){process, tid, must_have(strdup(name))};
        entry->value = page->thread_count;
    }
    return entry->value - 1;
}

double page_time(const struct page *page, int64_t unix_ns)
{
    int64_t time;
    return __builtin_sub_overflow(unix_ns, page->start_ns, &time) ? 0 : (double)time;
}

size_t page_slot(const struct page *page, double time)
{
    return (size_t)fmin(fmax(time / (double)page->slot_ns, 0), (double)page->slot_count - 1);
}

void page_thinned(struct page *page, const char *format, ...)
{
    char text[400];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    *MUST_APPEND(page->thinnings, page->thinning_count) = must_have(strdup(text));
}
