/* The loop's half of the heap source: from the tool's records to events for the writer. */
#ifndef PERCH_COLLECT_HEAP_EVENTS_H
#define PERCH_COLLECT_HEAP_EVENTS_H

#include "collect/heap_stacks.h"
#include "collect/ring_reader.h"

struct heap_event {
    uint64_t time, address, size, stack;
    pid_t tid;
    enum record_kind kind;
    uint32_t forerunners; /* like blocks that were allocated and freed just before this one */
};

/* As ring_read. `write` gets arrays of events. */
bool heap_events_read(struct ring_reader *reader, struct heap_stacks *stacks, writer_job *write);

#endif
