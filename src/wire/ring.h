/* A ring of records, from many threads of the target to the attacher. */
#ifndef PERCH_WIRE_RING_H
#define PERCH_WIRE_RING_H

#include "wire/stream.h"

enum { SAMPLE_STACK_BYTES = 63 << 10, RECORD_ALIGNMENT = 32, SMALLEST_RING_BYTES = 512 << 10 };

enum record_kind {
    RECORD_PADDING,
    RECORD_SAMPLE,
    RECORD_FREE,
    RECORD_UNFREE,
    RECORD_MARK,
    RECORD_REPEAT, /* a sample whose `stack_size` is the number of a known stack */
};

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
    uint32_t opens;       /* calls of dlopen that had begun, if the tool counts them */
    uint32_t python_size; /* of a struct python_stack right after the stack, or 0 */
    uint64_t registers[MACHINE_REGISTERS]; /* by DWARF number */
    unsigned char stack[];
};

/*
 * The agent's thread ends each stretch of records with a mark, at its tick. The mark dates them,
 * so that the program's threads need read no clock, and says what the loader did meanwhile.
 */
struct mark {
    struct record record;
    uint64_t since, until;   /* Unix time, which no namespace shifts */
    uint64_t loads, unloads; /* the loader's counts */
    uint64_t opens_at;       /* where the tool counts calls of dlopen, or 0 */
    uint32_t opens;
    uint32_t module_count; /* that follow, in the loader's order; 0 if nothing has changed */
};

enum { LONGEST_BUILD_ID = 32 };

struct listed_module {
    uint64_t bias, start, end;
    uint32_t size;     /* with its path, in whole words */
    uint8_t permanent; /* it came with the program, and cannot be unloaded */
    uint8_t build_id_size;
    unsigned char build_id[LONGEST_BUILD_ID];
    char path[];
};

/* The attacher zeroes what it has read, by whole pages, before it moves `tail`. */
struct ring {
    _Alignas(64) _Atomic uint64_t head;
    _Alignas(64) _Atomic uint64_t tail;
    _Alignas(64) _Atomic uint64_t dropped;
};

/* A ring's bytes fill the rest of its stream, from a boundary that suits every size of page. */
static inline size_t ring_boundary_after(size_t size)
{
    return (size + 0xffff) & ~(size_t)0xffff;
}

#define RING_BYTES_AT(stream_type) ring_boundary_after(sizeof(stream_type))

#endif
