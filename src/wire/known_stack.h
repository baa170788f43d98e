/*
 * Stacks that the attacher has unwound, and told back to the heap tool. An unwind depends on a few
 * words only: the return addresses, and any frame pointers. Where those recur, so does the stack,
 * and the tool sends its number instead of a copy. That holds only in code that cannot be replaced.
 */
#ifndef PERCH_WIRE_KNOWN_STACK_H
#define PERCH_WIRE_KNOWN_STACK_H

#include "wire/stream.h"

enum {
    KNOWN_STACK_SET_BITS = 14,
    KNOWN_STACK_CELLS = 240 << 10,
    /* Unwinding never needs this register, so the tool puts the allocator's caller there. */
    KNOWN_STACK_CALLER = 0,
};

/* A stack is a head and then its words, innermost first. Its number is the index of its head. */
union known_stack_cell {
    struct {
        uint32_t older; /* the set's previous stack, or 0 */
        uint32_t word_count;
    } head;
    struct {
        uint64_t place; /* a register's number, or MACHINE_REGISTERS plus an offset in the stack */
        uint64_t value;
    } word;
};

/* Only the attacher writes here, and each cell only once. */
struct known_stacks {
    _Atomic uint32_t latest[1 << KNOWN_STACK_SET_BITS];
    union known_stack_cell cells[KNOWN_STACK_CELLS];
};

static inline size_t known_stack_set(const uint64_t registers[MACHINE_REGISTERS])
{
    return spread_bits(registers[MACHINE_SP] ^ registers[KNOWN_STACK_CALLER] << 16,
                       KNOWN_STACK_SET_BITS);
}

#endif
