/*
 * What the heap tool says of the memory that a program maps itself. A record's amount has the
 * action in its top byte, which is 0 for a block, and the length below that.
 */
#ifndef PERCH_WIRE_MAPPING_H
#define PERCH_WIRE_MAPPING_H

#include <stdint.h>

/* What gives memory up is recorded before the call, since the addresses may recur at once. */
enum mapping_action {
    MAPPING_NONE,
    /* With a stack: */
    MAPPING_USABLE,    /* mmap of anonymous memory that can be written */
    MAPPING_COMMITTED, /* mprotect has made it writable */
    MAPPING_MOVED,     /* the result of the thread's latest MAPPING_MOVING */
    /* Without: */
    MAPPING_RESERVED,    /* mmap of addresses only */
    MAPPING_DECOMMITTED, /* mprotect has taken all access away */
    MAPPING_MOVING,      /* mremap or munmap */
    MAPPING_STAYED,      /* that has failed */
    MAPPING_GONE,        /* a file has been mapped over it */
};

enum { MAPPING_LENGTH_BITS = 56 };

static inline uint64_t mapping_length(uint64_t amount)
{
    return amount & ((UINT64_C(1) << MAPPING_LENGTH_BITS) - 1);
}

static inline uint64_t mapping_amount(enum mapping_action action, uint64_t length)
{
    return (uint64_t)action << MAPPING_LENGTH_BITS | mapping_length(length);
}

static inline enum mapping_action mapping_action(uint64_t amount)
{
    return (enum mapping_action)(amount >> MAPPING_LENGTH_BITS);
}

#endif
