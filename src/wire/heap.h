/* The heap tool's stream. */
#ifndef PERCH_WIRE_HEAP_H
#define PERCH_WIRE_HEAP_H

#include "wire/known_stack.h"
#include "wire/ring.h"

enum { HEAP_BUCKET_BITS = 16, HEAP_BUCKET_SIZE = 8 };

struct heap_stream {
    struct stream_head head;
    struct ring ring;
    _Atomic uint64_t dropped_frees, dropped_unmaps;
    union {
        /* The sampled blocks that are live. It stays right even when the ring drops a free. */
        _Alignas(64) _Atomic uint64_t live[1 << HEAP_BUCKET_BITS][HEAP_BUCKET_SIZE];
        struct known_stacks known; /* instead, where every block is recorded */
    };
};

#endif
