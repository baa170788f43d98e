#include "diagnose/rules.h"

void tally_add(struct tally *tally, const struct profile_row *row, double amount)
{
    const struct profile *profile = tally->profile;
    size_t own = profile_own_frame(profile, row->frame);
    size_t function = profile->frames[own ? own : row->frame].function;
    tally->total += MAX(amount, 0);
    if (strcmp(profile->functions[function].name, "[unknown]") == 0)
        return;
    struct entry *entry = table_add(&tally->index, function + 1);
    if (!entry->value && MUST_APPEND(tally->items, tally->count))
        entry->value = tally->count;
    struct tally_item *item = &tally->items[entry->value - 1];
    item->amount += amount;
    if (amount > item->most)
        *item = (struct tally_item){row, item->amount, amount};
}

struct tally_item tally_finish(struct tally *tally)
{
    struct tally_item top = {0};
    for (size_t i = 0; i < tally->count; i++)
        if (tally->items[i].amount > top.amount)
            top = tally->items[i];
    free(tally->items);
    table_free(&tally->index);
    return top;
}
