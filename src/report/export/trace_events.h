/* What the two halves of the Trace Event writer share. */
#ifndef PERCH_REPORT_EXPORT_TRACE_EVENTS_H
#define PERCH_REPORT_EXPORT_TRACE_EVENTS_H

#include "report/report.h"

struct event_writer {
    struct report *report;
    bool pids_collide;
    struct table names; /* from a function to its "name" and "cat" members */
    const char *separator;
};

/* An event is begun, given members, and closed with a brace. */
FILE *event_begin(struct event_writer *writer, char phase, const struct process_row *process,
                  int64_t tid);
void event_microseconds(FILE *file, const char *key, uint64_t ns);
void event_start(const struct event_writer *writer, int64_t unix_ns);
void event_labels(FILE *file, const char *name, const char *library);

/* Names a "process" or a "thread". */
void event_name(struct event_writer *writer, const char *what, const struct process_row *process,
                int64_t tid, const char *name);

void write_sample_events(struct event_writer *writer, const struct kind *kind);

#endif
