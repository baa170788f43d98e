/* The tables by process show like workers in one line. */
#ifndef PERCH_REPORT_TEXT_WORKERS_H
#define PERCH_REPORT_TEXT_WORKERS_H

#include "report/report.h"

struct process_total {
    const struct process_row *process; /* the first of them */
    int64_t value, second_value;
    size_t others;
    bool differ; /* in their command lines */
};

/* Adds like workers up, unless every row is wanted. Keeps the order, and returns the new count. */
size_t group_workers(const struct report *report, struct process_total *totals, size_t count);

/* Ends the line. */
void print_workers(FILE *file, const struct process_total *total);

#endif
