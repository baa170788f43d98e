/* The cpu tool's stream. */
#ifndef PERCH_WIRE_TIMER_H
#define PERCH_WIRE_TIMER_H

#include "wire/ring.h"

enum { CPU_THREADS = 8192 };

struct cpu_stream {
    struct stream_head head;
    struct ring ring;
    /* The attacher says which threads to sample; the tool answers with the id, or -errno. */
    _Atomic uint32_t slot_count, signal_lost;
    _Atomic int32_t wanted[CPU_THREADS], armed[CPU_THREADS];
};

#endif
