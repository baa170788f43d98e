/* The trace tool's list of imports: what can be traced, what cannot, and what a pattern missed. */
#ifndef PERCH_COLLECT_TRACE_CATALOG_H
#define PERCH_COLLECT_TRACE_CATALOG_H

#include "collect/collector.h"
#include "wire/trace.h"

struct catalog_entry {
    char verdict;
    char name[2048], library[256];
};

/* Copies the entry at `*offset`, and moves past it. False at the end. */
bool catalog_read(const struct trace_view *view, size_t *offset, struct catalog_entry *entry);

struct listing {
    char **lines;
    size_t count;
};

/* `reason` says why the function is left alone, or is NULL. */
void listing_add(struct listing *listing, const char *name, const char *library,
                 const char *reason);

/* Prints the imports among the lines that `listing` has already, and frees those. */
void catalog_print(const struct trace_view *view, struct listing *listing, FILE *file);

/* Fails, suggesting near names, if a pattern has matched nothing, or nothing can be traced. */
MUST_CHECK perch_error *catalog_check(const struct trace_view *view, pid_t pid,
                                      const char *const *patterns, const char *advice);

/* Names the selected functions that were left alone, in the recording's notes. */
void catalog_write_notes(const struct trace_view *view, struct collector *collector);

#endif
