/* Tells the heap tool the stacks that it has sent, so that it need not copy them again. */
#ifndef PERCH_COLLECT_HEAP_STACKS_H
#define PERCH_COLLECT_HEAP_STACKS_H

#include "collect/ring_reader.h"
#include "wire/known_stack.h"

struct heap_stacks {
    struct known_stacks *shared; /* NULL if the tool is not to be told */
    struct table keys;           /* from a stack's number to its key */
    struct table seen;
    uint32_t used;
};

/* As collector_unwind. */
uint64_t heap_stacks_unwind(struct heap_stacks *stacks, const struct ring_reader *reader,
                            struct raw_sample *sample);

/* The key of the stack that the tool has recognised, or 0. */
uint64_t heap_stacks_key(const struct heap_stacks *stacks, uint32_t number);

void heap_stacks_free(struct heap_stacks *stacks);

#endif
