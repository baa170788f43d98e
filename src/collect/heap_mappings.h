/* Follows the memory that a program maps itself, as it is cut, moved and committed. */
#ifndef PERCH_COLLECT_HEAP_MAPPINGS_H
#define PERCH_COLLECT_HEAP_MAPPINGS_H

#include "collect/collector.h"
#include "wire/mapping.h"

/* It belongs to the writer's thread. Starts zeroed but for the collector. */
struct heap_mappings {
    struct collector *collector;
    void *pieces;        /* a tree of those that are anonymous and were mapped since the attach */
    struct table moving; /* by thread: what the latest mremap took */
    int64_t live_bytes;
};

struct mapping_change {
    enum mapping_action action;
    uint64_t address, length, time;
    pid_t tid;
    int64_t frame; /* for an action that has a stack */
};

void heap_mappings_apply(struct heap_mappings *mappings, const struct mapping_change *change);

/* After a lost munmap there is no telling what is live, and nothing must look like a leak. */
void heap_mappings_forget(struct heap_mappings *mappings);
void heap_mappings_free(struct heap_mappings *mappings);

#endif
