/* Binary search in the tables of addresses. */
#ifndef PERCH_STACKS_SORTED_H
#define PERCH_STACKS_SORTED_H

#include "base/util.h"

/* Items start with a uint64_t, and are sorted by it. How many have one of at most `limit`? */
static inline size_t count_up_to(const void *items, size_t count, size_t item_size, uint64_t limit)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        uint64_t key;
        memcpy(&key, (const char *)items + middle * item_size, sizeof key);
        if (key <= limit)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* qsort's comparison for such items. */
static inline int compare_first_words(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

#endif
