/* The writers of each format. A failure shows in the recording's status, or in the stream's. */
#ifndef PERCH_REPORT_REPORT_H
#define PERCH_REPORT_REPORT_H

#include "recording/summary.h"

#include <stdio.h>

struct report {
    struct recording *recording;
    struct processes processes;
    const char *kind; /* of all the processes; NULL if they differ */
    FILE *file;
    int64_t limit; /* rows of a table on the terminal; -1 for all */
};

void write_text(struct report *report);
void write_live_text(struct report *report);
void write_csv(struct report *report);
void write_trace_events(struct report *report);
void write_html(struct report *report);
void write_folded(struct report *report);
void write_pprof(struct report *report);

/* For the text report's two halves. */
struct cell {
    char text[24];
};

struct cell format_time(int64_t ns);
struct cell format_bytes(int64_t bytes);
void write_calls_text(struct report *report, bool brief);
void write_stacks_text(struct report *report, const char *kind, bool brief);

#endif
