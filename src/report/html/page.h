/* What the writers of one recording's data share. docs/page.md gives the limits on its size. */
#ifndef PERCH_REPORT_HTML_PAGE_H
#define PERCH_REPORT_HTML_PAGE_H

#include "report/html/json.h"
#include "report/report.h"

struct page_thread {
    int64_t process, tid;
    char *name;
};

struct page {
    struct report *report;
    struct json *json;
    bool is_side;  /* of a difference, which has no times and matches functions across builds */
    size_t shares; /* how many kinds, of all the page's recordings, share its room */
    int64_t start_ns, slot_ns; /* the page counts time in slots of equal length */
    size_t slot_count;
    struct page_thread *threads;
    size_t thread_count;
    struct table thread_index;
    char **thinnings;
    size_t thinning_count;
};

void page_begin(struct page *page, struct report *report, struct json *json, size_t shares);

/* Writes the threads and the thinnings, which the other parts have gathered. */
void page_end(struct page *page);

/* One kind's part of a limit on the whole page. */
size_t page_room(const struct page *page, size_t limit);

/* Positions in the page's tables. A process that the recording lacks is at -1. */
int64_t page_process(const struct page *page, int64_t id);
size_t page_thread(struct page *page, int64_t process, int64_t tid, const char *name);

/* Nanoseconds from the recording's start. */
double page_time(const struct page *page, int64_t unix_ns);
size_t page_slot(const struct page *page, double time);

/* Tells the reader what was left out to keep the page small. */
PRINTF_LIKE(2) void page_thinned(struct page *page, const char *format, ...);

struct page_tree;
struct thread_view;

/* The view is NULL unless the kind's threads have states. */
void page_write_samples(struct page *page, struct page_tree *tree, struct thread_view *view);
void page_write_calls(struct page *page, struct page_tree *tree);
void page_write_curves(struct page *page);
void page_write_findings(struct page *page);

/* ---- threads.c ---- */

void page_write_groups(struct page *page, struct page_tree *tree, struct thread_view *view);
void page_write_deadlocks(struct page *page, struct thread_view *view);

/* The caller frees it. */
char *page_wait_text(const struct thread_view *view, const struct profile_row *row);

#endif
