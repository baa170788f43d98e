/* The source of `perch cpu`. */
#ifndef PERCH_COLLECT_CPU_H
#define PERCH_COLLECT_CPU_H

#include "collect/collector.h"

struct cpu_settings {
    uint64_t frequency;
    const char *engine; /* NULL for the best */
};

extern const struct collector_kind cpu_kind;

#endif
