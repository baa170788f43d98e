/* Output files: their names, their formats, and replacing one only with a finished one. */
#ifndef PERCH_REPORT_OUTPUT_H
#define PERCH_REPORT_OUTPUT_H

#include "recording/recording.h"
#include "recording/terms.h"

#include <limits.h>
#include <stdio.h>

enum format {
    FORMAT_DB,
    FORMAT_CSV,
    FORMAT_JSON,
    FORMAT_HTML,
    FORMAT_FOLDED,
    FORMAT_PPROF,
    FORMAT_UNKNOWN
};

enum format format_of(const char *pattern);

/* Whether it tells when single calls and samples came, and not just their totals. */
bool format_has_times(enum format format);

/* NULL, or why a file of this name cannot be written for this kind of recording, if given. */
const char *output_obstacle(const char *pattern, const char *kind);

/* Whether the file gets only the threads' time, of a `perch why` that also recorded a heap. */
bool output_leaves_out_heap(struct recording *recording, const char *pattern);

/* Fills in %p, %h and %r. */
void output_expand(const char *pattern, const char *host, int64_t pid, int64_t rank,
                   char path[PATH_MAX]);

/* A file in the making, beside the one that it will replace. */
struct draft {
    char path[PATH_MAX], final[PATH_MAX];
    bool in_place; /* the output is a pipe or a device */
};

MUST_CHECK perch_error *draft_create(struct draft *draft, const char *path);
MUST_CHECK perch_error *draft_publish(struct draft *draft);
void draft_discard(struct draft *draft);

/* Writes one file for each name that the pattern takes among the recording's processes. */
MUST_CHECK perch_error *output_write(struct recording *recording, const char *pattern,
                                     void (*announce)(const char *path));

/* The page of what changed between two recordings. */
MUST_CHECK perch_error *output_diff_page(struct recording *before, struct recording *after,
                                         const char *path);

/* The report in text. On a terminal it fits one screen, unless it is to be `whole`. */
MUST_CHECK perch_error *output_report(struct recording *recording, FILE *file, bool whole);
MUST_CHECK perch_error *output_findings(struct recording *recording, FILE *file);
MUST_CHECK perch_error *output_diff(struct recording *before, struct recording *after, FILE *file,
                                    bool whole);

/* The brief form for the live view, with `limit` rows to a table, and perhaps a line on its keys.
 */
MUST_CHECK perch_error *output_live(struct recording *recording, FILE *file, int64_t limit,
                                    enum row_order order, bool with_keys);

struct report;

/* Hands a report to a writer of the caller's, such as one for --json. */
MUST_CHECK perch_error *output_view(struct recording *recording, FILE *file,
                                    void (*write)(struct report *report));

#endif
