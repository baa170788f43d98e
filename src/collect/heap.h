/* The source of `perch heap`. */
#ifndef PERCH_COLLECT_HEAP_H
#define PERCH_COLLECT_HEAP_H

#include "collect/collector.h"

struct heap_settings {
    uint64_t interval; /* mean bytes between samples; 0 records every allocation */
    bool patch;
};

extern const struct collector_kind heap_kind;

#endif
