/* How much of the growth in a process's resident memory its live blocks explain. */
#ifndef PERCH_COLLECT_HEAP_RESIDENT_H
#define PERCH_COLLECT_HEAP_RESIDENT_H

#include "collect/collector.h"

struct resident_growth {
    int64_t first, latest; /* bytes; 0 until they have been read */
};

/* Leaves out the pages of files. What has been swapped out counts. */
void resident_growth_update(struct resident_growth *growth, pid_t pid);
void resident_growth_note(const struct resident_growth *growth, struct collector *collector,
                          double live_bytes);

#endif
