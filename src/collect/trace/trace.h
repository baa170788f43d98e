/* The source of `perch trace`. */
#ifndef PERCH_COLLECT_TRACE_TRACE_H
#define PERCH_COLLECT_TRACE_TRACE_H

#include "collect/collector.h"

struct trace_settings {
    const char *const *patterns;
    bool list, timeline, allow_unmatched, patch;
    uint64_t slower_than_ns; /* 0 keeps no call's stack */
};

extern const struct collector_kind trace_kind;

/* For `perch trace --list`. */
void trace_print_catalog(struct collector *collector, FILE *file);

#endif
