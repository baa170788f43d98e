/* When the rows of a table got their amounts, by slot of time. */
#ifndef PERCH_REPORT_HTML_MOMENTS_H
#define PERCH_REPORT_HTML_MOMENTS_H

#include "report/html/page.h"

enum { MOST_AMOUNTS = 4 };

struct moment {
    uint32_t row, slot;
    int64_t amounts[MOST_AMOUNTS];
    int64_t longest; /* of calls */
};

struct moments {
    struct moment *items;
    size_t count, amount_count;
    bool has_longest;
    struct table index;
};

/* Adds to the moment of the same row, slot and `group`. */
void moments_add(struct moments *moments, const struct moment *moment, uint64_t group);

/* Writes and frees them. If they are too many, it writes a weighted sample, and says so. */
void moments_write(struct moments *moments, struct page *page, const char *kind,
                   const char *amount_names);

#endif
