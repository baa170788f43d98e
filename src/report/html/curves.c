/* Sizes and other readings over time. */
#include "report/html/page.h"

#include <math.h>

enum { MOST_POINTS = 60000, MOST_POINTS_OF_A_CURVE = 600 };

#define POINTS                                                                                     \
    "(SELECT 'Live bytes' name, 'bytes' unit, process, time_ns, live_bytes value FROM heap_sizes " \
    "UNION ALL SELECT name, unit, process, time_ns, value FROM readings)"

/* How much time one point must stand for, in nanoseconds; 1 if there is room for all. */
static int64_t choose_step(struct page *page)
{
    struct recording *recording = page->report->recording;
    sqlite3_stmt *row = db_query(recording,
                                 "SELECT count(*), max(points) FROM (SELECT count(*) points "
                                 "FROM " POINTS " GROUP BY name, process)",
                                 "");
    int64_t curves = 0, longest = 0;
    while (db_next(recording, row)) {
        curves = db_int(row, 0);
        longest = db_int(row, 1);
    }
    int64_t room = MAX(MIN(MOST_POINTS / MAX(curves, 1), MOST_POINTS_OF_A_CURVE), 2);
    if (longest <= room)
        return 1;
    int64_t step = MAX(page->slot_ns / room * (int64_t)page->slot_count, 1);
    page_thinned(page, "Curves over time have the highest point of each %s.",
                 format_time(step).text);
    return step;
}

static void close_curve(struct json *json)
{
    json_close_table(json);
    json_close(json, '}');
}

void page_write_curves(struct page *page)
{
    struct recording *recording = page->report->recording;
    sqlite3_stmt *row = db_query(recording,
                                 "SELECT name, unit, process, time_ns, max(value) FROM " POINTS
                                 " GROUP BY name, process, time_ns / ?",
                                 "i", choose_step(page));
    AUTO_FREE char *current = NULL;
    json_open(page->json, "curves", '[');
    while (db_next(recording, row)) {
        AUTO_FREE char *name = db_text(row, 0);
        if (!current || strcmp(name, current) != 0) {
            if (current)
                close_curve(page->json);
            free(current);
            current = must_have(strdup(name));
            json_open(page->json, NULL, '{');
            json_text(page->json, "name", name);
            json_text(page->json, "unit", unit_words[db_term(row, 1, unit_words, UNITS)]);
            json_open_table(page->json, "points", "process milliseconds value");
        }
        json_cells(page->json, "idi", page_process(page, db_int(row, 2)),
                   round(page_time(page, db_int(row, 3)) / 1e6), db_int(row, 4));
    }
    if (current)
        close_curve(page->json);
    json_close(page->json, ']');
}
