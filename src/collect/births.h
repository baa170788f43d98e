/*
 * The kernel's word of every fork and exec among some processes' descendants. A look at /proc
 * misses a process that lives for a moment, and with it the orphans that it leaves.
 */
#ifndef PERCH_COLLECT_BIRTHS_H
#define PERCH_COLLECT_BIRTHS_H

#include "collect/perf_rings.h"

/* All zeroes is a valid one, which watches nothing. */
struct births {
    struct perf_rings rings;
    int *events;
    size_t event_count;
    struct table before_exec; /* the children that still run their parent's program */
    uint32_t execed[4096];    /* recent children that have left that list so, by pid modulo this */
    uint64_t programs;        /* one for each fork and each exec; a fork and its exec are one */
};

/* Does nothing where perf_event_open is forbidden. */
void births_watch(struct births *births, pid_t pid);

/* Calls `born` for each fork and each exec. */
void births_read(struct births *births, void (*born)(void *context, pid_t pid), void *context);
void births_free(struct births *births);

#endif
