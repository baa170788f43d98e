/*
 * The memory that the bundled tools share with the attacher. It is private to one release.
 * The target writes it without ever waiting, and the attacher trusts none of it.
 */
#ifndef PERCH_WIRE_STREAM_H
#define PERCH_WIRE_STREAM_H

#include "machine.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* ---- trace: counters that the attacher reads in place ---- */

enum {
    TRACE_PATTERNS = 256,
    TRACE_PATTERN_BYTES = 65536,
    TRACE_THREADS = 4096,
    TRACE_DEPTH = 126,
    TRACE_CELLS = 16384,
    TRACE_CELL_INDEX = 4 * TRACE_CELLS,
    TRACE_BUCKETS = 315,
    TRACE_CHUNKS = 4096,
    TRACE_CHUNK_EVENTS = 1024,
    TRACE_CATALOG_BYTES = 16 << 20,
};

/* The catalog lists imports: one of these letters, the name, a NUL, the library, a NUL. */
enum verdict {
    VERDICT_TRACED = 'T',
    VERDICT_UNSELECTED = 'U',
    VERDICT_UNSAFE = 'S',
    VERDICT_ADDRESS_TAKEN = 'A',
    VERDICT_OTHER_TOOL = 'O',
    VERDICT_NO_ROOM = 'F',
    VERDICT_SEALED = 'P',
    VERDICT_UNBOUND = 'B',
};

/* One function's calls on one thread. Times are in ticks of machine_ticks. */
struct trace_cell {
    _Atomic uint32_t function; /* plus one; set last */
    int32_t tid;               /* 0 once several threads have had to share it */
    uint64_t calls, total, self, longest;
    uint64_t buckets[TRACE_BUCKETS];
};

/* Eight buckets to each power of two. */
static inline unsigned trace_bucket(uint64_t ticks)
{
    unsigned shift = 60 - (unsigned)__builtin_clzll(ticks | 8);
    unsigned bucket = shift * 8 + (unsigned)(ticks >> shift);
    return bucket < TRACE_BUCKETS ? bucket : TRACE_BUCKETS - 1;
}

static inline uint64_t trace_bucket_start(unsigned bucket)
{
    return bucket < 16 ? bucket : (uint64_t)(8 + bucket % 8) << (bucket / 8 - 1);
}

struct trace_frame {
    uint64_t place; /* the caller's stack pointer, which identifies the call */
    uint64_t start, accounted;
    uint32_t cell;
    uint32_t left; /* the thread has since run above it: unwound, or a suspended coroutine */
};

struct trace_thread {
    _Atomic uint64_t pointer;
    uint64_t busy;      /* the place of the call that is being booked, to spot a signal handler */
    uint64_t accounted; /* the sum of all self times, from which a call's children follow */
    int32_t tid;
    uint32_t depth;
    uint32_t chunk; /* plus one */
    uint32_t unused[7];
    struct trace_frame frames[TRACE_DEPTH];
};

enum chunk_state { CHUNK_FREE, CHUNK_FILLING, CHUNK_FULL };

struct trace_chunk {
    _Alignas(64) _Atomic uint32_t state;
    _Atomic uint32_t count;
    int32_t tid;
};

struct trace_event {
    uint64_t start;
    uint64_t ticks : 48, function : 16;
};

struct trace_stream {
    _Alignas(64) _Atomic uint32_t catalog_size, cell_count, thread_count, any_untimed;
    uint32_t pattern_hits[TRACE_PATTERNS];
    _Alignas(64) _Atomic uint64_t dropped_events;
    _Atomic uint32_t chunk_cursor;
    _Atomic uint32_t catalog_entry[TRACE_FUNCTIONS]; /* offsets, plus one */
    _Atomic uint64_t untimed[TRACE_FUNCTIONS];       /* calls that found no cell */
    uint32_t thread_list[TRACE_THREADS];
    _Atomic uint64_t cell_index[TRACE_CELL_INDEX];
    struct trace_chunk chunks[TRACE_CHUNKS];
    _Alignas(4096) struct trace_thread threads[TRACE_THREADS];
    struct trace_cell cells[TRACE_CELLS];
    struct trace_event events[TRACE_CHUNKS][TRACE_CHUNK_EVENTS];
    char catalog[TRACE_CATALOG_BYTES];
};

/* ---- cpu and heap: a ring of records, from many threads to the attacher ---- */

enum { SAMPLE_STACK_BYTES = 63 << 10, RECORD_ALIGNMENT = 32 };

enum record_kind { RECORD_PADDING, RECORD_SAMPLE, RECORD_FREE, RECORD_UNFREE };

struct record {
    _Atomic uint32_t size; /* 0 until the record is whole */
    uint32_t kind;
    int32_t tid;
    uint32_t stack_size;
    uint64_t address;
    uint64_t amount; /* bytes allocated, or timer periods */
};

struct sample {
    struct record record;
    uint64_t registers[MACHINE_REGISTERS]; /* by DWARF number */
    unsigned char stack[];
};

/*
 * The attacher zeroes what it has read, before it moves `tail`. It does so by whole pages, so the
 * bytes come first in their stream.
 */
struct ring {
    _Alignas(64) _Atomic uint64_t head;
    _Alignas(64) _Atomic uint64_t tail;
    _Alignas(64) _Atomic uint64_t dropped;
};

enum { CPU_RING_BYTES = 32 << 20, CPU_THREADS = 8192 };

struct cpu_stream {
    unsigned char bytes[CPU_RING_BYTES];
    struct ring ring;
    /* The attacher says which threads to sample; the tool answers with the id, or -errno. */
    _Atomic uint32_t slot_count, signal_lost;
    _Atomic int32_t wanted[CPU_THREADS], armed[CPU_THREADS];
};

enum { HEAP_RING_BYTES = 256 << 20, HEAP_BUCKET_BITS = 16, HEAP_BUCKET_SIZE = 8 };

struct heap_stream {
    unsigned char bytes[HEAP_RING_BYTES];
    struct ring ring;
    _Atomic uint64_t dropped_frees;
    /* The sampled blocks that are live. It stays right even when the ring drops a free. */
    _Alignas(64) _Atomic uint64_t live[1 << HEAP_BUCKET_BITS][HEAP_BUCKET_SIZE];
};

static inline uint64_t spread_bits(uint64_t value, unsigned bits)
{
    return value * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

#endif
