/* What the unwinder needs of an address space, and its other users do not. */
#ifndef PERCH_STACKS_ADDRESS_SPACE_PRIVATE_H
#define PERCH_STACKS_ADDRESS_SPACE_PRIVATE_H

#include "stacks/jit_code.h"
#include "stacks/regions.h"
#include "wire/stream.h"

enum { RECENT_BITS = 10 };

struct recent_location {
    uint64_t address;
    const struct location *location;
};

struct address_space {
    struct file_finder finder;
    struct regions regions;
    struct jit_code jit;
    struct table trace_sites;             /* entries of the trace tool's table, by their address */
    uint64_t stack_count, nameless_count; /* the latter counts those that have nameless code */
    struct recent_location recent[1 << RECENT_BITS]; /* in files only */
};

const struct location *address_space_look_up(struct address_space *space, uint64_t address,
                                             uint64_t time_ns);

/* NULL if the address is in no known code. */
static inline const struct location *address_space_find(struct address_space *space,
                                                        uint64_t address, uint64_t time_ns)
{
    const struct recent_location *recent = &space->recent[spread_bits(address, RECENT_BITS)];
    return recent->address == address ? recent->location
                                      : address_space_look_up(space, address, time_ns);
}

/* Reads the process as it is now. */
size_t address_space_peek(struct address_space *space, uint64_t address, void *buffer,
                          size_t length);

/* An entry of the trace tool's table of return addresses. Once set, it never changes. */
bool address_space_trace_site(struct address_space *space, uint64_t address, uint64_t *value);

#endif
