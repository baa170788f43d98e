#include "stacks/range_index.h"

#include "base/table.h"
#include "stacks/sorted.h"

void range_index_add(struct range_index *index, struct range range, uint32_t value)
{
    if (range.start < range.end)
        *MUST_APPEND(index->items, index->count) = (struct indexed_range){range, value, 0};
}

void range_index_sort(struct range_index *index)
{
    if (index->count)
        qsort(index->items, index->count, sizeof *index->items, compare_first_words);
    for (size_t i = 1; i < index->count; i++) {
        uint32_t open = (uint32_t)i;
        while (open && index->items[open - 1].range.end <= index->items[i].range.start)
            open = index->items[open - 1].earlier;
        index->items[i].earlier = open;
    }
}

const struct indexed_range *range_index_find(const struct range_index *index, uint64_t address)
{
    size_t low = count_up_to(index->items, index->count, sizeof *index->items, address);
    const struct indexed_range *best = NULL;
    for (size_t at = low; at; at = index->items[at - 1].earlier) {
        const struct indexed_range *item = &index->items[at - 1];
        if (address < item->range.end && (!best || item->value > best->value))
            best = item;
    }
    return best;
}
