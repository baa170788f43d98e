/* Readings of a process's memory and of its share of the processors, for `perch why`. */
#ifndef PERCH_COLLECT_WALL_GAUGES_H
#define PERCH_COLLECT_WALL_GAUGES_H

#include "collect/collector.h"
#include "diagnose/growth.h"

enum { WATCHED_READINGS = 24 };

struct gauges {
    uint64_t due_at;
    struct memory_reading latest[WATCHED_READINGS];
    size_t count;
    bool has_grown;
};

/* Takes a reading if one is due. Returns true once: when memory is first seen to grow steadily. */
bool gauges_read_memory(struct gauges *gauges, struct collector *collector, pid_t tid,
                        uint64_t interval);

/* At the start and at the end. */
void gauges_read_processors(struct collector *collector, pid_t tid);

#endif
