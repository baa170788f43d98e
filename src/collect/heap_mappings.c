#include "collect/heap_mappings.h"

/* The header also has a struct entry, for hsearch. */
#define entry hsearch_entry
#include <search.h>
#undef entry

/* Pieces never overlap. One that has a sample counts as one live block. */
struct piece {
    struct range range;
    uint64_t sample; /* 0 for a reservation */
};

/* Overlapping ranges are equal, so a search finds some piece of a range. */
static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return a->end <= b->start ? -1 : a->start >= b->end;
}

static uint64_t length_of(struct range range)
{
    return range.end - range.start;
}

static void change_live(struct heap_mappings *mappings, const struct piece *piece, int sign)
{
    if (!piece->sample)
        return;
    int64_t bytes = sign * (int64_t)length_of(piece->range);
    recording_change_live(mappings->collector->recording, piece->sample, sign, (double)bytes);
    mappings->live_bytes += bytes;
}

static void put_in(struct heap_mappings *mappings, struct piece piece)
{
    if (piece.range.start >= piece.range.end)
        return;
    struct piece *copy = must_have(malloc(sizeof *copy));
    *copy = piece;
    must_have(tsearch(copy, &mappings->pieces, compare_ranges));
    change_live(mappings, copy, 1);
}

/* Cuts out what one piece has of the range. False if no piece has any. */
static bool take_out(struct heap_mappings *mappings, struct range range, struct piece *taken)
{
    struct piece **node = tfind(&range, &mappings->pieces, compare_ranges);
    if (!node)
        return false;
    AUTO_FREE struct piece *old = *node;
    tdelete(old, &mappings->pieces, compare_ranges);
    change_live(mappings, old, -1);
    put_in(mappings, (struct piece){{old->range.start, range.start}, old->sample});
    put_in(mappings, (struct piece){{range.end, old->range.end}, old->sample});
    *taken = (struct piece){{MAX(old->range.start, range.start), MIN(old->range.end, range.end)},
                            old->sample};
    return true;
}

struct cut {
    struct piece *pieces;
    size_t count;
    uint64_t known_bytes, live_bytes;
};

static struct cut cut_out(struct heap_mappings *mappings, struct range range)
{
    struct cut cut = {0};
    for (struct piece piece; take_out(mappings, range, &piece);) {
        *MUST_APPEND(cut.pieces, cut.count) = piece;
        cut.known_bytes += length_of(piece.range);
        cut.live_bytes += piece.sample ? length_of(piece.range) : 0;
    }
    return cut;
}

static void allocate(struct heap_mappings *mappings, const struct mapping_change *change,
                     struct range range)
{
    if (range.start >= range.end)
        return;
    struct collector *collector = mappings->collector;
    struct new_sample sample = {.process = collector->process,
                                .tid = change->tid,
                                .frame = change->frame,
                                .time_ns = collector_unix_time(collector, change->time),
                                .count = 1,
                                .weight = (double)length_of(range)};
    put_in(mappings, (struct piece){range, recording_add_sample(collector->recording, &sample)});
}

/* A mapping from before the attach may be a file's, which no record tells. */
static bool is_anonymous_now(pid_t pid, uint64_t address)
{
    struct maps maps;
    if (!error_discard(maps_read(&maps, pid)))
        return false;
    const struct mapping *mapping = maps_find(&maps, address);
    bool anonymous = mapping && !mapping->inode && mapping->writable;
    maps_free(&maps);
    return anonymous;
}

/* Like realloc, mremap makes a new block. Of a mapping from before the attach, the growth counts.
 */
static void finish_move(struct heap_mappings *mappings, const struct mapping_change *change,
                        struct range range)
{
    struct entry *entry = table_find(&mappings->moving, (uint32_t)change->tid + UINT64_C(1));
    if (!entry)
        return;
    uint64_t old_length = entry->value, live = entry->extra >> 1;
    bool all_known = entry->extra & 1;
    table_remove(&mappings->moving, entry);
    uint64_t uncounted = old_length - MIN(live, old_length);
    if (!live && all_known)
        put_in(mappings, (struct piece){range, 0});
    else if (length_of(range) > uncounted &&
             (live || is_anonymous_now(mappings->collector->pid, range.start)))
        allocate(mappings, change, (struct range){range.start + uncounted, range.end});
}

static void begin_move(struct heap_mappings *mappings, pid_t tid, struct range range,
                       const struct cut *cut)
{
    struct entry *entry = table_add(&mappings->moving, (uint32_t)tid + UINT64_C(1));
    entry->value = length_of(range);
    entry->extra = cut->live_bytes << 1 | (cut->known_bytes == length_of(range));
}

void heap_mappings_apply(struct heap_mappings *mappings, const struct mapping_change *change)
{
    struct range range = {change->address, change->address + align_up(change->length, page_size())};
    if (range.start % page_size() || range.start >= range.end)
        return;
    struct cut cut = cut_out(mappings, range);
    for (const struct piece *piece = cut.pieces; piece < cut.pieces + cut.count; piece++) {
        if (change->action == MAPPING_DECOMMITTED)
            put_in(mappings, (struct piece){piece->range, 0});
        else if (change->action == MAPPING_COMMITTED && piece->sample)
            put_in(mappings, *piece);
        else if (change->action == MAPPING_COMMITTED)
            allocate(mappings, change, piece->range);
    }
    if (change->action == MAPPING_USABLE)
        allocate(mappings, change, range);
    else if (change->action == MAPPING_RESERVED)
        put_in(mappings, (struct piece){range, 0});
    else if (change->action == MAPPING_MOVING)
        begin_move(mappings, change->tid, range, &cut);
    else if (change->action == MAPPING_MOVED)
        finish_move(mappings, change, range);
    free(cut.pieces);
}

void heap_mappings_forget(struct heap_mappings *mappings)
{
    free(cut_out(mappings, (struct range){0, UINT64_MAX}).pieces);
}

void heap_mappings_free(struct heap_mappings *mappings)
{
    tdestroy(mappings->pieces, free);
    table_free(&mappings->moving);
}
