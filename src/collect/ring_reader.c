#include "collect/ring_reader.h"

#include <sys/mman.h>

#define MAPS_INTERVAL (250 * MILLISECOND)
#define LONGEST_READ (10 * MILLISECOND)

/* The agent's thread may be held up, as by a slow constructor, which has the loader's lock. */
#define LONGEST_WAIT_FOR_MARK (2 * SECOND)

void ring_reader_init(struct ring_reader *reader, struct collector *collector, struct ring *ring,
                      size_t bytes_at, size_t size)
{
    *reader = (struct ring_reader){.collector = collector,
                                   .ring = ring,
                                   .bytes = (unsigned char *)collector->stream + bytes_at,
                                   .size = size - bytes_at,
                                   .replay.process = collector_process(collector)};
}

void ring_reader_free(struct ring_reader *reader)
{
    replay_free(&reader->replay);
}

uint64_t ring_reader_dropped(const struct ring_reader *reader)
{
    return reader->ring->dropped + reader->corrupt;
}

/* A division for each record would cost as much as the rest of its reading. */
static size_t offset_of(const struct ring_reader *reader, uint64_t position)
{
    uint64_t offset = position - reader->round_start;
    return offset < reader->size ? offset : offset % reader->size;
}

static struct record *record_at(const struct ring_reader *reader, uint64_t position)
{
    return (struct record *)(void *)(reader->bytes + offset_of(reader, position));
}

/* 0 if there is no whole record yet. */
static inline size_t size_at(struct ring_reader *reader, uint64_t position)
{
    size_t size = atomic_load_explicit(&record_at(reader, position)->size, memory_order_acquire);
    if (size % RECORD_ALIGNMENT != 0 || size > reader->size - offset_of(reader, position))
        reader->corrupt = true;
    return reader->corrupt ? 0 : size;
}

/* What a sample's addresses meant depends on the mark after it. */
static void scan_for_mark(struct ring_reader *reader)
{
    /* A full ring's next record would be one that has been read, but not yet zeroed. */
    uint64_t limit = reader->released + reader->size;
    for (size_t size; !reader->replay.has_next && reader->scanned < limit &&
                      (size = size_at(reader, reader->scanned));) {
        const struct record *record = record_at(reader, reader->scanned);
        if (record->kind != RECORD_MARK)
            reader->scanned += size;
        else if (!replay_expect(&reader->replay, record, size))
            reader->corrupt = true;
    }
    reader->scanned_at = now_ns();
}

/* The records of a stretch are spread evenly over its time. */
static uint64_t time_of_next(struct ring_reader *reader, size_t size)
{
    const struct collector *collector = reader->collector;
    uint64_t latest = collector->closed_at ? collector->closed_at : reader->scanned_at,
             time = latest;
    if (reader->replay.has_next) {
        const struct mark *mark = &reader->replay.next.mark;
        double share = ((double)(reader->tail - reader->stretch_start) + (double)size / 2) /
                       (double)(reader->scanned - reader->stretch_start + size);
        uint64_t span = MIN(mark->until - mark->since, 3600 * SECOND);
        time = mark->since + (uint64_t)(share * (double)span) - collector->unix_offset;
    }
    uint64_t earliest = MAX(reader->last_time, collector->opened_at);
    return reader->last_time = MAX(earliest, MIN(time, latest));
}

/* Without its mark a sample may lose some names, so it waits while there is time and room. */
static bool should_wait(struct ring_reader *reader, const struct sample *sample)
{
    if (reader->replay.has_next || reader->collector->closed_at || reader->collector->origin)
        return false;
    if (!reader->waiting_since)
        reader->waiting_since = reader->scanned_at;
    size_t room =
        replay_is_unchanged(&reader->replay, sample->opens) ? reader->size / 16 : reader->size / 2;
    return reader->scanned - reader->tail < room &&
           reader->scanned_at - reader->waiting_since < LONGEST_WAIT_FOR_MARK;
}

/* A forked child has no agent to say what it loads. */
static bool read_maps_again(void *context, uint64_t address)
{
    (void)address;
    struct ring_reader *reader = context;
    uint64_t now = now_ns();
    if (reader->collector->end != END_NONE || now < reader->maps_due_at)
        return false;
    reader->maps_due_at = now + MAPS_INTERVAL;
    return address_space_read(reader->collector->space);
}

static void describe_sample(struct ring_reader *reader, const struct record *record,
                            const struct sample *shared, size_t size, struct raw_sample *sample)
{
    bool has_marks = !reader->collector->origin;
    if (has_marks)
        replay_prepare(&reader->replay, shared->opens,
                       MIN(sample->time + DRAIN_INTERVAL, reader->scanned_at));
    sample->tid = collector_thread(reader->collector, record->tid, true);
    sample->snapshot.stack = shared->stack;
    sample->snapshot.stack_size = MIN(record->stack_size, size - sizeof *shared);
    if (reader->collector->python.is_in_tool) {
        size_t rest = size - sizeof *shared - sample->snapshot.stack_size;
        uint32_t claimed = *(const volatile uint32_t *)&shared->python_size;
        sample->python = shared->stack + sample->snapshot.stack_size;
        sample->python_size = MIN(claimed, rest);
    }
    memcpy(sample->snapshot.registers, shared->registers, sizeof shared->registers);
    sample->find_code = has_marks ? replay_find_code : read_maps_again;
    sample->source = has_marks ? (void *)&reader->replay : reader;
}

/* False if there is nothing to take yet. */
static bool take_record(struct ring_reader *reader, record_handler *handle, void *context)
{
    if (reader->tail == reader->scanned)
        scan_for_mark(reader);
    bool at_mark = reader->tail == reader->scanned;
    size_t size = at_mark && !reader->replay.has_next ? 0 : size_at(reader, reader->tail);
    reader->corrupt |= !at_mark && (!size || size > reader->scanned - reader->tail);
    if (!size || reader->corrupt)
        return false;
    if (at_mark) {
        replay_arrive(&reader->replay);
        reader->stretch_start = reader->scanned = reader->tail += size;
        reader->waiting_since = 0;
        return true;
    }
    const struct sample *shared = (const struct sample *)record_at(reader, reader->tail);
    struct record record;
    memcpy(&record, shared, sizeof record);
    bool is_sample = record.kind == RECORD_SAMPLE;
    reader->corrupt = is_sample && size < sizeof *shared;
    if (reader->corrupt || (is_sample && should_wait(reader, shared)))
        return false;
    uint64_t time = time_of_next(reader, size);
    if (is_sample) {
        struct raw_sample sample = {.time = time};
        describe_sample(reader, &record, shared, size, &sample);
        handle(context, &record, time, &sample);
    } else {
        handle(context, &record, time, NULL);
    }
    reader->tail += size;
    return true;
}

/*
 * Giving read pages back zeroes them, and leaves the ring only the memory that is waiting. A busy
 * ring keeps its pages, since the target would at once have to fault each in again.
 */
static void release_pages(struct ring_reader *reader)
{
    uint64_t end = align_down(reader->tail, page_size());
    bool busy = reader->ring->head - reader->released > reader->size / 32;
    while (reader->released < end) {
        size_t at = reader->released % reader->size,
               length = MIN(end - reader->released, reader->size - at);
        if (busy || madvise(reader->bytes + at, length, MADV_REMOVE) != 0)
            memset(reader->bytes + at, 0, length);
        reader->released += length;
    }
    atomic_store(&reader->ring->tail, end);
}

bool ring_read(struct ring_reader *reader, record_handler *handle, void *context)
{
    enum { RECORDS_PER_LOOK_AT_CLOCK = 64 };
    reader->replay.space = reader->collector->space;
    reader->round_start = reader->tail - reader->tail % reader->size;
    scan_for_mark(reader);
    uint64_t started = reader->scanned_at;
    if (reader->tail != reader->scanned || reader->replay.has_next)
        address_space_poll_jit(reader->replay.space, started);
    bool more = true;
    for (unsigned count = 1;
         more && (count % RECORDS_PER_LOOK_AT_CLOCK || now_ns() - started < LONGEST_READ); count++)
        more = take_record(reader, handle, context);
    release_pages(reader);
    return more;
}
