/* Telling growth from churn and from a single step. */
#ifndef PERCH_DIAGNOSE_GROWTH_H
#define PERCH_DIAGNOSE_GROWTH_H

#include <stddef.h>

struct memory_reading {
    double seconds, bytes;
};

/* Bytes a second, or 0 unless the low-water mark rises in each part of the readings. */
double steady_growth(const struct memory_reading *readings, size_t count);

#endif
