/* From registers and a copy of the stack to return addresses, by elfutils. */
#ifndef PERCH_STACKS_UNWIND_H
#define PERCH_STACKS_UNWIND_H

#include "stacks/objects.h"
#include "wire/stream.h"

enum { DEEPEST_UNWIND = 1024 };

struct snapshot {
    uint64_t registers[MACHINE_REGISTERS];
    const unsigned char *stack; /* from the stack pointer on */
    size_t stack_size;
};

struct stack_word {
    uint64_t offset, value;
};

struct backtrace {
    uint64_t addresses[DEEPEST_UNWIND]; /* innermost first; each lies inside its call */
    size_t count;
    bool truncated;
    /* Where the return addresses were. Another stack with the same ones has the same frames. */
    struct stack_word returns[DEEPEST_UNWIND];
    size_t return_count;
};

struct unwinder {
    struct objects objects;
    uint64_t attached_generation;
    const struct snapshot *snapshot;
    struct backtrace *result;
    /* elfutils is started afresh after each frame that it cannot unwind and we can. */
    uint64_t registers[MACHINE_REGISTERS];
    size_t first_frame;
    bool in_bare_vdso;
    struct stack_word reads[64]; /* since the last frame */
    size_t read_count;
    bool ran_off_stack;
};

void unwind(struct unwinder *unwinder, const struct snapshot *snapshot, struct backtrace *result);

#endif
