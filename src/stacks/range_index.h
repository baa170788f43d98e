/* Finds the ranges that hold an address, among many that may nest or overlap. */
#ifndef PERCH_STACKS_RANGE_INDEX_H
#define PERCH_STACKS_RANGE_INDEX_H

#include "base/util.h"

struct indexed_range {
    struct range range;
    uint32_t value;
    uint32_t earlier; /* the last range that is still open where this one starts, plus one */
};

struct range_index {
    struct indexed_range *items;
    size_t count;
};

void range_index_add(struct range_index *index, struct range range, uint32_t value);

/* Call it once, between adding and finding. */
void range_index_sort(struct range_index *index);

/* Of the ranges that hold the address, the one with the greatest value, or NULL. */
const struct indexed_range *range_index_find(const struct range_index *index, uint64_t address);

#endif
