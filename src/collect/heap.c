/* Pairs the heap tool's allocations with their frees, and scales samples up to estimates. */
#include "collect/heap.h"

#include "collect/buffer_size.h"
#include "collect/ring_reader.h"
#include "collect/stacks.h"
#include "wire/heap.h"

#include <inttypes.h>
#include <math.h>

struct heap_collector {
    struct collector base;
    struct heap_stream *stream;
    struct ring_reader reader;
    struct stacks stacks;
    struct table live; /* from an address to its tally and size */
    /* The same for each thread's latest free, which realloc may take back. */
    struct table last_freed;
    uint64_t dropped_frees, plotted_at;
    double live_bytes;
};

static perch_error *start(struct collector *collector)
{
    struct heap_collector *heap = (struct heap_collector *)collector;
    char interval[48];
    collector->interval = ((const struct heap_settings *)collector->setup->settings)->interval;
    snprintf(interval, sizeof interval, "interval=%" PRIu64, collector->interval);
    const char *options[] = {interval, collector_filter_option(collector), NULL};
    size_t size, bytes_at = RING_BYTES_AT(*heap->stream);
    perch_error *error = buffer_size_for(collector->pid, bytes_at + SMALLEST_RING_BYTES,
                                         bytes_at + (collector->interval ? 16 : 64) * MIB, &size);
    if (error || (error = collector_attach(collector, "heap", size, options)))
        return error;
    heap->stream = collector->attachment->stream;
    heap->reader = (struct ring_reader){
        &heap->stream->ring, (unsigned char *)heap->stream + bytes_at, .size = size - bytes_at};
    stacks_init(&heap->stacks, collector);
    return NULL;
}

/* How many blocks of this size one sample stands for: the inverse of its chance. */
static double blocks_per_sample(const struct heap_collector *heap, uint64_t size)
{
    uint64_t interval = heap->base.interval;
    return interval && size ? -1 / expm1(-(double)size / (double)interval) : 1;
}

static void change_live(struct heap_collector *heap, const struct entry *block, int sign)
{
    struct tally *tally = &heap->stacks.tallies[block->value];
    double blocks = sign * blocks_per_sample(heap, block->extra);
    tally->live_count += blocks;
    tally->live_weight += blocks * (double)block->extra;
    tally->changed = true;
    heap->live_bytes += blocks * (double)block->extra;
}

static void forget(struct heap_collector *heap, struct entry *block)
{
    if (!block)
        return;
    change_live(heap, block, -1);
    table_remove(&heap->live, block);
}

static void add_block(struct heap_collector *heap, uint64_t address, uint64_t tally, uint64_t size)
{
    /* If the address is still listed, its free went past the hooks. */
    forget(heap, table_find(&heap->live, address));
    struct entry *block = table_add(&heap->live, address);
    block->value = tally;
    block->extra = size;
    change_live(heap, block, 1);
}

static void take_record(void *context, const struct record *record, const struct snapshot *snapshot)
{
    struct heap_collector *heap = context;
    if (!record->address)
        return;
    if (snapshot) {
        size_t index =
            stacks_tally(&heap->stacks, collector_thread(&heap->base, record->tid, true), snapshot);
        double blocks = blocks_per_sample(heap, record->amount);
        heap->stacks.tallies[index].count += blocks;
        heap->stacks.tallies[index].weight += blocks * (double)record->amount;
        add_block(heap, record->address, index, record->amount);
        return;
    }
    struct entry *freed = table_add(&heap->last_freed, (uint32_t)record->tid + UINT64_C(1));
    struct entry *block = table_find(&heap->live, record->address);
    if (record->kind == RECORD_UNFREE && freed->value)
        add_block(heap, record->address, freed->value - 1, freed->extra);
    if (record->kind == RECORD_FREE) {
        freed->value = block ? block->value + 1 : 0;
        freed->extra = block ? block->extra : 0;
        forget(heap, block);
    }
}

static bool tool_lists(const struct heap_stream *stream, uint64_t address)
{
    for (size_t i = 0; i < HEAP_BUCKET_SIZE; i++)
        if (stream->live[spread_bits(address, HEAP_BUCKET_BITS)][i] == address)
            return true;
    return false;
}

/* A free that the ring dropped must not look like a leak. The tool's own set has not lost it. */
static void drop_freed_blocks(struct heap_collector *heap)
{
    for (size_t i = 0; i < heap->live.capacity; i++)
        while (heap->live.entries[i].key && !tool_lists(heap->stream, heap->live.entries[i].key))
            forget(heap, &heap->live.entries[i]);
}

static void plot(struct heap_collector *heap, uint64_t time)
{
    heap->plotted_at = time;
    db_run(heap->base.recording, "INSERT INTO heap_sizes VALUES (?,?,?)", "iii", heap->base.process,
           collector_unix_time(&heap->base, time),
           (int64_t)llround(fmin(fmax(heap->live_bytes, 0), 0x1p56)));
}

static bool drain(struct collector *collector)
{
    struct heap_collector *heap = (struct heap_collector *)collector;
    if (heap->stream->ring.head != heap->reader.tail)
        stacks_refresh(&heap->stacks);
    if (!heap->plotted_at)
        plot(heap, collector->opened_at);
    bool more = ring_read(&heap->reader, take_record, heap);
    /* The points grow sparser as the run grows longer. */
    uint64_t now = now_ns(), step = MAX(50 * MILLISECOND, (now - collector->opened_at) / 500);
    if (!collector->closed_at && !heap->dropped_frees && now - heap->plotted_at > step)
        plot(heap, now);
    return more;
}

static void save(struct collector *collector, bool last)
{
    struct heap_collector *heap = (struct heap_collector *)collector;
    heap->dropped_frees = heap->stream->dropped_frees;
    if (heap->dropped_frees && collector->interval)
        drop_freed_blocks(heap);
    /* Without the tool's set there is no telling what is live, and the run fails. */
    for (size_t i = 0; heap->dropped_frees && !collector->interval && i < heap->live.capacity; i++)
        while (heap->live.entries[i].key)
            forget(heap, &heap->live.entries[i]);
    collector->dropped = heap->stream->ring.dropped + heap->reader.corrupt;
    if (last || heap->dropped_frees)
        plot(heap, collector->closed_at ? collector->closed_at : now_ns());
    stacks_save(&heap->stacks);
    if (last && !heap->stacks.tally_count)
        collector_note(collector,
                       "no allocation was sampled: the program allocated little (try a smaller "
                       "--interval), or uses an allocator of its own, which cannot be seen");
}

static perch_error *verdict(struct collector *collector)
{
    if (collector->interval || !collector->dropped)
        return NULL;
    return error_new(
        PERCH_ERROR_SYSTEM,
        "process %d allocated faster than perch could read, and %" PRIu64
        " events were dropped, so the result is not exact; sample instead, with --interval",
        collector->pid, (uint64_t)collector->dropped);
}

static void release(struct collector *collector)
{
    struct heap_collector *heap = (struct heap_collector *)collector;
    stacks_free(&heap->stacks);
    table_free(&heap->live);
    table_free(&heap->last_freed);
}

const struct collector_kind heap_kind = {.name = "heap",
                                         .size = sizeof(struct heap_collector),
                                         .start = start,
                                         .copy = drain,
                                         .save = save,
                                         .verdict = verdict,
                                         .release = release};
