/* Pairs the heap tool's allocations with their frees, and scales samples up to estimates. */
#include "collect/heap.h"

#include "collect/buffer_size.h"
#include "collect/heap_events.h"
#include "collect/heap_mappings.h"
#include "collect/heap_resident.h"
#include "collect/linked_allocator.h"
#include "collect/nursery.h"
#include "collect/unwinding.h"
#include "process/environment.h"
#include "wire/heap.h"

#include <inttypes.h>
#include <math.h>

struct heap_collector {
    struct collector base;
    struct heap_stream *stream;
    struct ring_reader reader;
    struct patcher patcher;
    struct heap_stacks stacks;

    /* The writer's. */
    struct table live; /* from an address to its sample in the recording, and its size */
    /* The same for each thread's latest free, which realloc may take back. */
    struct table last_freed, last_freed_at;
    struct heap_mappings mappings;
    struct resident_growth resident;
    uint64_t dropped_frees, plotted_at;
    double live_bytes;
    bool any_sampled;
};

static void view_stream(struct heap_collector *heap, size_t size)
{
    heap->stream = heap->base.stream;
    heap->mappings.collector = &heap->base;
    ring_reader_init(&heap->reader, &heap->base, &heap->stream->ring, RING_BYTES_AT(*heap->stream),
                     size);
}

static void adopt(struct collector *child)
{
    view_stream((struct heap_collector *)child, child->origin->slot_size);
}

/* This variable can give an interpreter another allocator as it starts. */
static const char *python_malloc_option(const struct collector *collector)
{
    struct environment environment = environment_read(collector->pid);
    const char *name = environment.block ? environment_get(&environment, "PYTHONMALLOC") : NULL;
    bool is_mimalloc = name && starts_with(name, "mimalloc");
    free(environment.block);
    return is_mimalloc ? "python-mimalloc=1" : "python-mimalloc=0";
}

static perch_error *start(struct collector *collector)
{
    struct heap_collector *heap = (struct heap_collector *)collector;
    const struct heap_settings *settings = collector->setup->settings;
    char interval[48];
    collector->interval = settings->interval;
    snprintf(interval, sizeof interval, "interval=%" PRIu64, collector->interval);
    AUTO_FREE char *areas = NULL;
    perch_error *error =
        settings->patch ? linked_allocator_find(collector, &heap->patcher, &areas) : NULL;
    if (error)
        return error;
    const char *options[] = {interval,
                             collector_filter_option(collector),
                             areas ? areas : "no-areas=1",
                             python_malloc_option(collector),
                             collector_python_option(collector),
                             NULL};
    size_t size, bytes_at = RING_BYTES_AT(*heap->stream);
    collector->slot_size = bytes_at + (collector->interval ? 4 : 16) * MIB;
    error = buffer_size_for(collector->pid, bytes_at + SMALLEST_RING_BYTES,
                            bytes_at + (collector->interval ? 16 : 64) * MIB, &size);
    if (error || (error = collector_attach(collector, "heap", size, options)))
        return error;
    resident_growth_update(&heap->resident, collector->pid);
    view_stream(heap, size);
    heap->stacks.shared = collector->interval ? NULL : &heap->stream->known;
    return linked_allocator_patch(collector, &heap->patcher);
}

static perch_error *stop(struct collector *collector)
{
    return patching_stop(collector, &((struct heap_collector *)collector)->patcher);
}

/* ---- On the writer's thread ---- */

/* How many blocks of this size one sample stands for: the inverse of its chance. */
static double blocks_per_sample(const struct heap_collector *heap, uint64_t size)
{
    uint64_t interval = heap->base.interval;
    return interval && size ? -1 / expm1(-(double)size / (double)interval) : 1;
}

static void change_live(struct heap_collector *heap, const struct entry *block, int sign)
{
    double blocks = sign * blocks_per_sample(heap, block->extra),
           bytes = blocks * (double)block->extra;
    recording_change_live(heap->base.recording, block->value, blocks, bytes);
    heap->live_bytes += bytes;
}

static void forget(struct heap_collector *heap, struct entry *block)
{
    if (!block)
        return;
    change_live(heap, block, -1);
    table_remove(&heap->live, block);
}

static struct entry *add_block(struct heap_collector *heap, uint64_t address, uint64_t sample,
                               uint64_t size)
{
    /* If the address is still listed, its free went past the hooks. */
    forget(heap, table_find(&heap->live, address));
    struct entry *block = table_add(&heap->live, address);
    block->value = sample;
    block->extra = size;
    return block;
}

static void write_allocation(struct heap_collector *heap, const struct heap_event *event)
{
    double blocks = blocks_per_sample(heap, event->size), gone = blocks * event->forerunners;
    struct new_sample sample = {.process = heap->base.process,
                                .tid = event->tid,
                                .frame = collector_frame(&heap->base, event->stack),
                                .time_ns = collector_unix_time(&heap->base, event->time),
                                .count = blocks + gone,
                                .weight = (blocks + gone) * (double)event->size,
                                .live = true};
    uint64_t added = recording_add_sample(heap->base.recording, &sample);
    if (event->forerunners)
        recording_change_live(heap->base.recording, added, -gone, -gone * (double)event->size);
    add_block(heap, event->address, added, event->size);
    heap->live_bytes += blocks * (double)event->size;
    heap->any_sampled = true;
}

/* A realloc that passes two hooks, Python's and libc's, is recorded twice, and so is its failure.
 */
static void write_free(struct heap_collector *heap, const struct heap_event *event)
{
    uint64_t thread = (uint32_t)event->tid + UINT64_C(1);
    struct entry *freed = table_add(&heap->last_freed, thread);
    uint64_t *freed_at = &table_add(&heap->last_freed_at, thread)->value;
    struct entry *block = table_find(&heap->live, event->address);
    if (event->kind == RECORD_UNFREE && freed->value) {
        change_live(heap, add_block(heap, event->address, freed->value, freed->extra), 1);
        freed->value = 0;
    }
    if (event->kind == RECORD_FREE && (block || *freed_at != event->address)) {
        *freed_at = event->address;
        freed->value = block ? block->value : 0;
        freed->extra = block ? block->extra : 0;
        forget(heap, block);
    }
}

static void write_mapping(struct heap_collector *heap, const struct heap_event *event)
{
    struct mapping_change change = {.action = mapping_action(event->size),
                                    .address = event->address,
                                    .length = mapping_length(event->size),
                                    .time = event->time,
                                    .tid = event->tid,
                                    .frame = collector_frame(&heap->base, event->stack)};
    if (!heap->stream->dropped_unmaps)
        heap_mappings_apply(&heap->mappings, &change);
    heap->any_sampled |= heap->mappings.live_bytes > 0;
}

static double all_live_bytes(const struct heap_collector *heap)
{
    return fmax(heap->live_bytes, 0) + (double)heap->mappings.live_bytes;
}

static void plot(struct heap_collector *heap, uint64_t time)
{
    heap->plotted_at = MAX(time, heap->plotted_at);
    recording_add_heap_size(heap->base.recording, heap->base.process,
                            collector_unix_time(&heap->base, heap->plotted_at),
                            llround(fmin(all_live_bytes(heap), 0x1p56)));
}

/* The points grow sparser as the run grows longer. */
static void plot_if_due(struct heap_collector *heap, uint64_t time)
{
    uint64_t start = heap->base.opened_at, step = MAX(50 * MILLISECOND, (time - start) / 500);
    if (!heap->plotted_at)
        plot(heap, start);
    if (!heap->dropped_frees && time > heap->plotted_at + step)
        plot(heap, time);
}

static void write_event(struct heap_collector *heap, const struct heap_event *event)
{
    plot_if_due(heap, event->time);
    if (mapping_action(event->size))
        write_mapping(heap, event);
    else if (event->kind == RECORD_SAMPLE)
        write_allocation(heap, event);
    else
        write_free(heap, event);
}

static void write_events(struct collector *collector, const void *bytes, size_t size)
{
    const struct heap_event *events = bytes;
    for (size_t i = 0; i < size / sizeof *events; i++)
        write_event((struct heap_collector *)collector, &events[i]);
}

static bool tool_lists(const struct heap_collector *heap, uint64_t address)
{
    for (size_t i = 0; heap->base.interval && i < HEAP_BUCKET_SIZE; i++)
        if (heap->stream->live[spread_bits(address, HEAP_BUCKET_BITS)][i] == address)
            return true;
    return false;
}

/*
 * A free that the ring dropped must not look like a leak. The tool's own set has not lost it. An
 * exact run has no such set, so there is no telling what is live, and it fails.
 */
static void drop_freed_blocks(struct heap_collector *heap)
{
    for (size_t i = 0; i < heap->live.capacity; i++)
        while (heap->live.entries[i].key && !tool_lists(heap, heap->live.entries[i].key))
            forget(heap, &heap->live.entries[i]);
}

static void write_notes(struct heap_collector *heap)
{
    struct collector *collector = &heap->base;
    if (!heap->any_sampled)
        collector_note(collector,
                       "no allocation was sampled: the program allocated little (try a smaller "
                       "--interval), or uses an allocator of its own, which only --patch may see");
    if (heap->stream->dropped_unmaps)
        collector_note(collector, "memory from mmap is not shown as live, because some munmap "
                                  "was dropped, is being traced, or has a hook of the program's");
    patching_write_notes(collector, &heap->patcher);
    resident_growth_note(&heap->resident, collector, all_live_bytes(heap));
}

static void save(struct collector *collector, bool last)
{
    struct heap_collector *heap = (struct heap_collector *)collector;
    uint64_t time = collector->closed_at ? collector->closed_at : now_ns();
    heap->dropped_frees = heap->stream->dropped_frees;
    if (heap->dropped_frees)
        drop_freed_blocks(heap);
    if (heap->stream->dropped_unmaps)
        heap_mappings_forget(&heap->mappings);
    if (collector->end == END_NONE)
        resident_growth_update(&heap->resident, collector->pid);
    plot_if_due(heap, last ? collector->opened_at : time);
    if (last || heap->dropped_frees)
        plot(heap, time);
    if (last && (heap->any_sampled || !collector->origin))
        write_notes(heap);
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

/* ---- On the loop's thread ---- */

/* A busy allocator fills even a large ring within milliseconds. */
static uint64_t take(struct collector *collector)
{
    struct heap_collector *heap = (struct heap_collector *)collector;
    uint64_t before = heap->reader.tail;
    bool behind = heap_events_read(&heap->reader, &heap->stacks, write_events);
    collector->dropped = ring_reader_dropped(&heap->reader);
    bool busy = !collector->interval || heap->reader.scanned - before > heap->reader.size / 32;
    return behind ? 0 : busy ? 2 * MILLISECOND : DRAIN_INTERVAL;
}

static void release(struct collector *collector)
{
    struct heap_collector *heap = (struct heap_collector *)collector;
    ring_reader_free(&heap->reader);
    heap_stacks_free(&heap->stacks);
    patcher_free(&heap->patcher);
    table_free(&heap->live);
    table_free(&heap->last_freed);
    table_free(&heap->last_freed_at);
    heap_mappings_free(&heap->mappings);
}

const struct collector_kind heap_kind = {.name = "heap",
                                         .size = sizeof(struct heap_collector),
                                         .unwinds = true,
                                         .start = start,
                                         .stop = stop,
                                         .take = take,
                                         .save = save,
                                         .verdict = verdict,
                                         .release = release,
                                         .adopt = adopt,
                                         NURSERY_STEPS};
