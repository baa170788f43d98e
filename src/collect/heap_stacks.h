/* Tells the heap tool the stacks that it has sent, so that it need not copy them again. */
#ifndef PERCH_COLLECT_HEAP_STACKS_H
#define PERCH_COLLECT_HEAP_STACKS_H

#include "collect/collector.h"
#include "wire/known_stack.h"

struct heap_stacks {
    struct known_stacks *shared; /* NULL if the tool is not to be told */
    struct table keys;           /* from a stack's number to its key */
    struct table told;
    uint32_t used;
    uint64_t changes; /* of the address space, when the sets were last emptied */
};

/* As collector_unwind. */
uint64_t heap_stacks_unwind(struct heap_stacks *stacks, struct collector *collector,
                            struct raw_sample *sample);

/* The key of the stack that the tool has recognised, or 0. */
uint64_t heap_stacks_key(const struct heap_stacks *stacks, uint32_t number);

/* Takes back what was told if the process's code has changed since. */
void heap_stacks_review(struct heap_stacks *stacks, const struct address_space *space);

void heap_stacks_free(struct heap_stacks *stacks);

#endif
