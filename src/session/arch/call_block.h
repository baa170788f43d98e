/*
 * What the trampoline is given. It maps a stack, calls the function with errno kept, unmaps the
 * stack and goes home through the signal frame that it was started on. It needs no tracer for that.
 */
#ifndef PERCH_SESSION_CALL_BLOCK_H
#define PERCH_SESSION_CALL_BLOCK_H

#define BLOCK_FUNCTION 0
#define BLOCK_ARGUMENTS 8
#define BLOCK_ERRNO_FUNCTION 56
#define BLOCK_STACK_SIZE 64
#define BLOCK_GUARD_SIZE 72
#define BLOCK_FRAME 80
#define BLOCK_RESTORER 88
#define BLOCK_STACK 96
#define BLOCK_ERRNO_ADDRESS 104
#define BLOCK_ERRNO 112
#define BLOCK_RESULT 120
#define BLOCK_RUNNING 128
#define BLOCK_NAP 136

/* MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK */
#define BLOCK_STACK_FLAGS 0x24022

#ifndef __ASSEMBLER__
#include <stddef.h>
#include <stdint.h>

struct call_block {
    uint64_t function, arguments[6];
    uint64_t errno_function;
    uint64_t stack_size, guard_size;
    uint64_t frame, restorer;
    /* Written by the trampoline. */
    int64_t stack; /* or a negative errno */
    uint64_t errno_address, saved_errno, result;
    uint64_t running; /* cleared when only the way home is left */
    /* Seconds and nanoseconds to wait then, for a tracer that sees no system calls. Often 0. */
    uint64_t nap[2];
};

_Static_assert(offsetof(struct call_block, nap) == BLOCK_NAP, "the offsets are stale");

/* The trampoline's places. `recover` abandons the function; `last_call` follows the munmap. */
extern const unsigned char trampoline_start[], trampoline_recover[], trampoline_last_call[],
    trampoline_end[];
#endif

#endif
