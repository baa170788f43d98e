#include "report/html/moments.h"

#include <math.h>

enum { MOST_CELLS = 1000000 };

void moments_add(struct moments *moments, const struct moment *moment, uint64_t group)
{
    struct entry *entry =
        table_add(&moments->index, table_key((uint64_t)moment->row << 32 | moment->slot, group));
    if (!entry->value) {
        *MUST_APPEND(moments->items, moments->count) =
            (struct moment){.row = moment->row, .slot = moment->slot};
        entry->value = moments->count;
    }
    struct moment *sum = &moments->items[entry->value - 1];
    for (size_t i = 0; i < moments->amount_count; i++)
        sum->amounts[i] = add_or_saturate(sum->amounts[i], moment->amounts[i]);
    sum->longest = MAX(sum->longest, moment->longest);
}

/* For each moment, how many like it that it would stand for, so that `room` of them are left. */
static double *strides_of(const struct moments *moments, size_t room)
{
    double totals[MOST_AMOUNTS] = {0}, all = 0;
    double *strides = must_have(calloc(moments->count, sizeof *strides));
    for (size_t i = 0; i < moments->count; i++)
        for (size_t j = 0; j < moments->amount_count; j++)
            totals[j] += fabs((double)moments->items[i].amounts[j]);
    for (size_t i = 0; i < moments->count; i++) {
        for (size_t j = 0; j < moments->amount_count; j++)
            strides[i] = fmax(strides[i], (double)moments->items[i].amounts[j] / (totals[j] + 1));
        all += strides[i];
    }
    for (size_t i = 0; i < moments->count; i++)
        strides[i] = strides[i] > 0 ? ceil(all / strides[i] / (double)room) : INFINITY;
    return strides;
}

static double random_fraction(uint64_t seed)
{
    return (double)(table_key(seed, 1) >> 11) * 0x1p-53;
}

/*
 * Large moments all stay. The small ones are laid end to end in their order, which is by thread and
 * time, and one is drawn from each stretch of them. So every sum is right on average, and no thread
 * or time is passed over.
 */
static void keep_sample(struct moments *moments, size_t room)
{
    AUTO_FREE double *strides = strides_of(moments, room);
    double passed = 0, next = random_fraction(0);
    size_t kept = 0;
    for (size_t i = 0; i < moments->count; i++) {
        double factor = strides[i] <= 1;
        passed += strides[i] > 1 ? 1 / strides[i] : 0;
        while (next < passed) {
            factor += strides[i];
            next = floor(next) + 1 + random_fraction((uint64_t)next + 1);
        }
        if (factor == 0)
            continue;
        struct moment *moment = &moments->items[kept++];
        *moment = moments->items[i];
        for (size_t j = 0; j < moments->amount_count; j++)
            moment->amounts[j] =
                (int64_t)fmax(fmin((double)moment->amounts[j] * factor, 0x1p62), 0);
    }
    moments->count = kept;
}

void moments_write(struct moments *moments, struct page *page, const char *kind,
                   const char *amount_names)
{
    size_t all = moments->count;
    size_t room = page_room(page, MOST_CELLS) / (2 + moments->amount_count + moments->has_longest);
    if (all > room) {
        keep_sample(moments, room);
        page_thinned(page,
                     "%s: the strip, and the figures for a stretch of time, are estimated from %zu "
                     "of %zu entries. Those for the whole time are not.",
                     kind, moments->count, all);
    }
    char columns[100];
    snprintf(columns, sizeof columns, "row slot %s%s", amount_names,
             moments->has_longest ? " longest" : "");
    json_open_table(page->json, "moments", columns);
    for (size_t i = 0; i < moments->count; i++) {
        const struct moment *moment = &moments->items[i];
        json_cells(page->json, "zz", (size_t)moment->row, (size_t)moment->slot);
        for (size_t j = 0; j < moments->amount_count; j++)
            json_number(page->json, NULL, moment->amounts[j]);
        if (moments->has_longest)
            json_number(page->json, NULL, moment->longest);
    }
    json_close_table(page->json);
    free(moments->items);
    table_free(&moments->index);
}
