/*
 * Under --follow, a stream ends in a nursery: a pool of small streams, which forked children
 * inherit. A child takes one in its fork handler, with no thread, descriptor or system call, and
 * the attacher frees it when the child has gone.
 */
#ifndef PERCH_WIRE_NURSERY_H
#define PERCH_WIRE_NURSERY_H

#include "wire/stream.h"

enum { NURSERY_SLOTS = 256, NURSERY_HEAD_BYTES = 64 << 10 };

/* The bits of a robust futex that hold a thread's id. The kernel clears them as the thread dies. */
enum { NURSERY_OWNER_ID = 0x3fffffff };

/* The slots follow it, after NURSERY_HEAD_BYTES. A free slot is all zeroes. */
struct nursery_head {
    uint64_t unused[2];
    _Atomic uint32_t owner; /* where a control block has its own; no id means no recording */
    _Atomic uint32_t cursor;
    uint64_t slow_ticks;                    /* for trace */
    _Atomic uint64_t claims[NURSERY_SLOTS]; /* a parent's id above its child's; 0 if free */
};

#endif
