#include "stacks/regions.h"

#include "base/table.h"
#include "stacks/sorted.h"

size_t regions_from(const struct regions *regions, uint64_t address)
{
    size_t count = count_up_to(regions->items, regions->count, sizeof *regions->items, address);
    return count - (count && regions->items[count - 1].range.end > address);
}

const struct region *regions_find(const struct regions *regions, uint64_t address)
{
    size_t at = regions_from(regions, address);
    return at < regions->count && regions->items[at].range.start <= address ? &regions->items[at]
                                                                            : NULL;
}

static void insert(struct regions *regions, struct region region)
{
    size_t at = regions_from(regions, region.range.start);
    MUST_APPEND(regions->items, regions->count);
    memmove(regions->items + at + 1, regions->items + at,
            (regions->count - 1 - at) * sizeof *regions->items);
    regions->items[at] = region;
}

bool regions_have_file_in(const struct regions *regions, struct range range)
{
    for (size_t at = regions_from(regions, range.start);
         at < regions->count && regions->items[at].range.start < range.end; at++)
        if (regions->items[at].file)
            return true;
    return false;
}

void regions_cut(struct regions *regions, struct range range)
{
    size_t first = regions_from(regions, range.start), end = first;
    while (end < regions->count && regions->items[end].range.start < range.end)
        end++;
    if (first == end || range.start >= range.end)
        return;
    struct region before = regions->items[first], after = regions->items[end - 1];
    memmove(regions->items + first, regions->items + end,
            (regions->count - end) * sizeof *regions->items);
    regions->count -= end - first;
    before.range.end = range.start;
    after.range.start = range.end;
    if (before.range.start < before.range.end)
        insert(regions, before);
    if (after.range.start < after.range.end)
        insert(regions, after);
}

void regions_put(struct regions *regions, struct region region)
{
    regions_cut(regions, region.range);
    if (region.range.start < region.range.end)
        insert(regions, region);
}

struct regions regions_copy(const struct regions *regions)
{
    struct regions copy = {0};
    for (size_t i = 0; i < regions->count; i++)
        *MUST_APPEND(copy.items, copy.count) = regions->items[i];
    return copy;
}
