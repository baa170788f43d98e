/* The attacher's end of a sampling tool's ring. */
#ifndef PERCH_COLLECT_RING_READER_H
#define PERCH_COLLECT_RING_READER_H

#include "collect/collector.h"
#include "collect/loader_replay.h"

struct ring_reader {
    struct collector *collector;
    struct ring *ring;
    unsigned char *bytes;
    size_t size;
    bool corrupt;
    struct loader_replay replay;

    /* Positions. They are our own copies, which the target cannot change. */
    uint64_t tail, released;
    uint64_t scanned; /* the next mark, or else the first record that is not whole yet */
    uint64_t stretch_start, round_start;

    uint64_t scanned_at, waiting_since, last_time, maps_due_at;
};

/* For the collector's attached stream of `size` bytes, whose ring's bytes start at `bytes_at`. */
void ring_reader_init(struct ring_reader *reader, struct collector *collector, struct ring *ring,
                      size_t bytes_at, size_t size);
void ring_reader_free(struct ring_reader *reader);

/* `record` is a checked copy. `sample` is NULL unless that is a RECORD_SAMPLE. */
typedef void record_handler(void *context, const struct record *record, uint64_t time,
                            struct raw_sample *sample);

/* Reads for a bounded time, and keeps the collector's space up to date. True if it is behind. */
bool ring_read(struct ring_reader *reader, record_handler *handle, void *context);

uint64_t ring_reader_dropped(const struct ring_reader *reader);

#endif
