/* The trace tool's stream: counters that the attacher reads in place. */
#ifndef PERCH_WIRE_TRACE_H
#define PERCH_WIRE_TRACE_H

#include "wire/ring.h"
#include "wire/sizes.h"

/* The numbers of threads, cells, chunks and catalog bytes are those at the full scale. */
enum {
    TRACE_FULL_SCALE = 16,
    TRACE_PATTERNS = 256,
    TRACE_PATTERN_BYTES = 65536,
    TRACE_THREADS = 4096,
    TRACE_DEPTH = 126,
    TRACE_CELLS = 16384,
    TRACE_CELL_INDEX = 4 * TRACE_CELLS,
    TRACE_SITE_CELLS = 65536,
    TRACE_SITE_INDEX_BITS = 17,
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
    VERDICT_REDIRECTED = 'R',
    VERDICT_NO_ROOM = 'F',
    VERDICT_SEALED = 'P',
    VERDICT_UNBOUND = 'B',
};

/* In the option "entries", each function's address has one of these. The last adds an index. */
enum { ENTRY_LEFT_ALONE = 1, ENTRY_PATCHED, ENTRY_OF_PATTERN };

/* Imports are numbered upwards from 0, and patched functions downwards from the top. */
static inline uint32_t trace_slot_function(uint32_t slot_number)
{
    return TRACE_FUNCTIONS - 1 - slot_number;
}

/* One function's calls on one thread. Times are in ticks of machine_ticks. */
struct trace_cell {
    _Atomic uint32_t function; /* plus one; set last */
    int32_t tid;               /* 0 once several threads have had to share it */
    uint64_t calls, self, longest;
    uint64_t sum;   /* of all durations */
    uint64_t total; /* the same, without the calls inside another of this function */
    uint64_t buckets[TRACE_BUCKETS];
};

/* The part of a cell's calls that came from one place. */
struct trace_site_cell {
    uint64_t return_address; /* 0 once another module has been loaded there */
    uint32_t cell;
    uint16_t announced; /* the ring has had its address */
    uint16_t thunk;
    uint64_t calls, timed, total, longest;
    /* For the tool: who may take the short way here. An id can recur, so the record is named too.
     */
    uint64_t caller;
    const struct trace_thread *thread;
};

/*
 * A sample in the ring is a slow call, whose record has the start as its address and a
 * trace_event's second word as its amount. Or it announces a site cell: then it has one of these as
 * its address, the cell's number as its amount, and no stack.
 */
enum { ANNOUNCES_CALL = 1, ANNOUNCES_TAIL_CALL = 2 };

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
    _Alignas(64) uint64_t place; /* the caller's stack pointer */
    uint64_t start, accounted;
    uint64_t total, site_total; /* the two cells', at the start */
    uint32_t cell, site_cell;   /* the second is TRACE_SITE_CELLS for none */
    uint32_t thunk; /* with the place, it identifies the call: coroutines can share a stack */
    uint32_t left;  /* the thread has since run above it: unwound, or a suspended coroutine */
};

struct trace_thread {
    _Alignas(64)
        uint64_t busy;  /* the place of the call that is being booked, to spot a signal handler */
    uint64_t accounted; /* the sum of all self times, from which a call's children follow */
    int32_t tid;
    uint32_t depth;
    uint32_t chunk; /* plus one */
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
    union {
        struct {
            uint64_t ticks : 64 - TRACE_FUNCTION_BITS, function : TRACE_FUNCTION_BITS;
        };
        uint64_t second_word;
    };
};

struct trace_stream {
    struct stream_head head;
    _Alignas(64) _Atomic uint32_t catalog_size, cell_count, site_cell_count, thread_count,
        any_untimed;
    _Atomic uint64_t slow_ticks; /* from the attacher: a longer call gets a sample */
    uint64_t thunks;             /* their address in the target */
    uint32_t pattern_hits[TRACE_PATTERNS];
    struct ring ring;
    _Alignas(64) _Atomic uint64_t dropped_events;
    _Atomic uint32_t chunk_cursor;
    _Atomic uint32_t catalog_entry[TRACE_FUNCTIONS]; /* offsets, plus one */
    _Atomic uint64_t untimed[TRACE_FUNCTIONS];       /* calls that found no cell */
    _Atomic uint64_t cell_index[TRACE_CELL_INDEX];
    _Atomic uint32_t site_cell_index[1 << TRACE_SITE_INDEX_BITS]; /* plus one */
    struct trace_chunk chunks[TRACE_CHUNKS];
};

/* The arrays that follow that struct. They shrink where the target has little memory to spare. */
struct trace_view {
    struct trace_stream *stream;
    struct trace_thread *threads;
    struct trace_cell *cells;
    struct trace_site_cell *site_cells;
    struct trace_event (*events)[TRACE_CHUNK_EVENTS];
    char *catalog;
    uint32_t thread_limit, cell_limit, site_cell_limit, chunk_limit, catalog_limit;
    size_t ring_at; /* the ring's bytes come last */
};

/* `scale` is from 1 to TRACE_FULL_SCALE. To learn the sizes, `stream` may be NULL. */
static inline struct trace_view trace_view_of(void *stream, uint32_t scale, bool timeline)
{
    struct trace_view view = {
        .stream = stream,
        .thread_limit = TRACE_THREADS / TRACE_FULL_SCALE * scale,
        .cell_limit = TRACE_CELLS / TRACE_FULL_SCALE * scale,
        .site_cell_limit = TRACE_SITE_CELLS / TRACE_FULL_SCALE * scale,
        .chunk_limit = timeline ? TRACE_CHUNKS / TRACE_FULL_SCALE * scale : 0,
        .catalog_limit = TRACE_CATALOG_BYTES / TRACE_FULL_SCALE * scale,
    };
    uintptr_t at = (uintptr_t)stream + sizeof(struct trace_stream);
    view.threads = (void *)at;
    view.cells = (void *)(at += view.thread_limit * sizeof *view.threads);
    view.site_cells = (void *)(at += view.cell_limit * sizeof *view.cells);
    view.events = (void *)(at += view.site_cell_limit * sizeof *view.site_cells);
    view.catalog = (void *)(at += view.chunk_limit * sizeof *view.events);
    view.ring_at = ring_boundary_after(at + view.catalog_limit - (uintptr_t)stream);
    return view;
}

#endif
