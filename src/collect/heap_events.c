#include "collect/heap_events.h"

#include "wire/mapping.h"

/* Events go to the writer many at a time. */
struct batch {
    const struct ring_reader *reader;
    struct heap_stacks *stacks;
    writer_job *write;
    pid_t inner_tid, tid; /* the latest thread, as the target and as we see it; 0 for an agent's */
    size_t count;
    struct heap_event events[256];
};

static void post_batch(struct batch *batch)
{
    if (batch->count)
        collector_post(batch->reader->collector, batch->write, batch->events,
                       batch->count * sizeof *batch->events);
    batch->count = 0;
}

/* A loop that takes a block and gives it back, over and over, comes to one event. */
static bool fold_into_latest(struct batch *batch, const struct heap_event *event)
{
    if (batch->count < 2 || event->kind != RECORD_SAMPLE || mapping_action(event->size))
        return false;
    struct heap_event *taken = &batch->events[batch->count - 2], *given_back = taken + 1;
    if (taken->kind != RECORD_SAMPLE || taken->address != event->address ||
        taken->size != event->size || taken->stack != event->stack || taken->tid != event->tid ||
        event->time - taken->time > MILLISECOND || given_back->kind != RECORD_FREE ||
        given_back->address != event->address || given_back->size)
        return false;
    taken->forerunners++;
    batch->count--;
    return true;
}

static pid_t thread_of(struct batch *batch, pid_t inner_tid)
{
    if (inner_tid != batch->inner_tid) {
        batch->inner_tid = inner_tid;
        batch->tid = collector_thread(batch->reader->collector, inner_tid, true);
        if (collector_is_agent(batch->reader->collector, batch->tid))
            batch->tid = 0;
    }
    return batch->tid;
}

static void take_record(void *context, const struct record *record, uint64_t time,
                        struct raw_sample *sample)
{
    struct batch *batch = context;
    struct heap_event event = {.time = time,
                               .address = record->address,
                               .size = record->amount,
                               .tid = record->tid,
                               .kind =
                                   record->kind == RECORD_REPEAT ? RECORD_SAMPLE : record->kind};
    /* What another tool allocates is not the program's. */
    if (!event.address ||
        (event.kind == RECORD_SAMPLE && !(event.tid = thread_of(batch, event.tid))))
        return;
    if (record->kind == RECORD_SAMPLE)
        event.stack = heap_stacks_unwind(batch->stacks, batch->reader, sample);
    if (record->kind == RECORD_REPEAT &&
        !(event.stack = heap_stacks_key(batch->stacks, record->stack_size)))
        return;
    if (!fold_into_latest(batch, &event))
        batch->events[batch->count++] = event;
    if (batch->count == COUNT_OF(batch->events))
        post_batch(batch);
}

bool heap_events_read(struct ring_reader *reader, struct heap_stacks *stacks, writer_job *write)
{
    struct batch batch = {.reader = reader, .stacks = stacks, .write = write};
    bool behind = ring_read(reader, take_record, &batch);
    post_batch(&batch);
    return behind;
}
