#include "collect/ring_reader.h"

#include "base/wait.h"

#include <sys/mman.h>

#define LONGEST_READ (50 * MILLISECOND)

/* Returns the record's size, or 0 if there is none yet. */
static size_t read_record(struct ring_reader *reader, size_t at, record_handler *handle,
                          void *context)
{
    struct sample *shared = (struct sample *)(void *)(reader->bytes + at);
    size_t size = atomic_load_explicit(&shared->record.size, memory_order_acquire);
    reader->corrupt = size % RECORD_ALIGNMENT != 0 || size > reader->size - at;
    if (!size || reader->corrupt)
        return 0;
    struct record record;
    memcpy(&record, shared, sizeof record);
    if (record.kind != RECORD_SAMPLE) {
        handle(context, &record, NULL);
    } else if (size >= sizeof *shared) {
        struct snapshot snapshot = {.stack = shared->stack,
                                    .stack_size = MIN(record.stack_size, size - sizeof *shared)};
        memcpy(snapshot.registers, shared->registers, sizeof snapshot.registers);
        handle(context, &record, &snapshot);
    }
    return size;
}

bool ring_read(struct ring_reader *reader, record_handler *handle, void *context)
{
    uint64_t started = now_ns();
    size_t first = reader->tail % reader->size, at = first, size = 1;
    while (!reader->corrupt && size && at < reader->size && now_ns() - started < LONGEST_READ)
        at += size = read_record(reader, at, handle, context);
    /* Giving read pages back zeroes them, and leaves the ring only the memory that is waiting. */
    size_t low = align_down(first, page_size()), high = align_down(at, page_size());
    if (low < high && madvise(reader->bytes + low, high - low, MADV_REMOVE) != 0)
        memset(reader->bytes + low, 0, high - low);
    reader->tail += at - first;
    atomic_store(&reader->ring->tail, align_down(reader->tail, page_size()));
    return size && !reader->corrupt;
}
