/* The source of `perch cpu`. Its settings are a struct cpu_settings. */
#ifndef PERCH_COLLECT_CPU_H
#define PERCH_COLLECT_CPU_H

#include "collect/cpu_sampler.h"

extern const struct collector_kind cpu_kind;

#endif
