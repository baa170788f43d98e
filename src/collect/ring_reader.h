/* The attacher's end of a sampling tool's ring. */
#ifndef PERCH_COLLECT_RING_READER_H
#define PERCH_COLLECT_RING_READER_H

#include "stacks/unwind.h"
#include "wire/ring.h"

struct ring_reader {
    struct ring *ring;
    unsigned char *bytes;
    size_t size;
    uint64_t tail; /* our own copy, which the target cannot change */
    bool corrupt;
};

/* `record` is a checked copy. `snapshot` is NULL unless it is a sample. */
typedef void record_handler(void *context, const struct record *record,
                            const struct snapshot *snapshot);

/* Reads for a bounded time. Returns true if there may be more. */
bool ring_read(struct ring_reader *reader, record_handler *handle, void *context);

#endif
