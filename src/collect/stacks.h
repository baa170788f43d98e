/* Turns one process's raw stacks into the recording's frames, and adds up samples for each. */
#ifndef PERCH_COLLECT_STACKS_H
#define PERCH_COLLECT_STACKS_H

#include "collect/collector.h"
#include "stacks/jit_map.h"
#include "stacks/unwind.h"

struct tally {
    int64_t row, frame;
    pid_t tid;
    bool changed;
    double count, weight, live_count, live_weight;
};

struct remembered_stack {
    uint64_t key;
    int64_t frame;
    struct stack_word *returns;
    size_t return_count;
};

struct stacks {
    struct collector *collector;
    struct unwinder unwinder;
    struct jit_map jit;
    struct table frames;    /* from a parent and a place in the source, to a frame */
    struct table addresses; /* from a parent and an address, to the innermost frame there */
    struct table tally_index;
    struct tally *tallies;
    size_t tally_count;
    struct remembered_stack *remembered;
};

/* The struct must not move afterwards. */
void stacks_init(struct stacks *stacks, struct collector *collector);
void stacks_free(struct stacks *stacks);

/* Notices libraries that have come and gone. Call it before each batch. */
void stacks_refresh(struct stacks *stacks);

/* The index of the tally for this stack on this thread. */
size_t stacks_tally(struct stacks *stacks, pid_t tid, const struct snapshot *snapshot);

/* Writes the tallies that are marked as changed. */
void stacks_save(struct stacks *stacks);

#endif
