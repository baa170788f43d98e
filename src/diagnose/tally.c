#include "diagnose/rules.h"

void tally_add(struct tally *tally, const struct profile_row *row, double amount)
{
    const struct profile *profile = tally->profile;
    size_t own = profile_own_frame(profile, row->frame);
    const struct profile_frame *frame = &profile->frames[own ? own : row->frame];
    tally->total += MAX(amount, 0);
    if (strcmp(profile->functions[frame->function].name, "[unknown]") == 0)
        return;
    bool runs = row->state == STATE_RUNNING || row->state == STATE_READY;
    uint64_t function = table_key(frame->function, 0);
    uint64_t line = table_key(function, (uint64_t)frame->line);
    uint64_t deed = table_key(line, runs ? 0 : (uintptr_t)profile->waits[row->wait].call);
    struct entry *entry = table_add(&tally->index, deed);
    if (!entry->value) {
        *MUST_APPEND(tally->items, tally->count) =
            (struct tally_item){.keys = {function, line, deed}};
        entry->value = tally->count;
    }
    struct tally_item *item = &tally->items[entry->value - 1];
    item->amount += amount;
    if (amount > item->most) {
        item->row = row;
        item->most = amount;
    }
}

/* Of the items under `outer`, one of the heaviest group at this level, with that group's amount. */
static struct tally_item heaviest_at(const struct tally *tally, size_t level, uint64_t outer)
{
    AUTO_FREE double *sums = must_have(calloc(tally->count + 1, sizeof *sums));
    struct table firsts = {0};
    for (size_t i = 0; i < tally->count; i++) {
        if (level && tally->items[i].keys[level - 1] != outer)
            continue;
        struct entry *first = table_add(&firsts, tally->items[i].keys[level]);
        first->value = first->value ? first->value : i + 1;
        sums[first->value - 1] += tally->items[i].amount;
    }
    table_free(&firsts);
    struct tally_item top = {0};
    for (size_t i = 0; i < tally->count; i++) {
        if (sums[i] <= top.amount)
            continue;
        top = tally->items[i];
        top.amount = sums[i];
    }
    return top;
}

/* One line has many stacks, so the heaviest stack need not be on the heaviest line. */
struct tally_item tally_finish(struct tally *tally)
{
    struct tally_item function = heaviest_at(tally, 0, 0), top = function;
    for (size_t level = 1; level < TALLY_LEVELS; level++)
        top = heaviest_at(tally, level, top.keys[level - 1]);
    top.amount = function.amount;
    free(tally->items);
    table_free(&tally->index);
    return top;
}
