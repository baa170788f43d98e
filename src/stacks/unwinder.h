/* From registers and a copy of the stack to locations. */
#ifndef PERCH_STACKS_UNWINDER_H
#define PERCH_STACKS_UNWINDER_H

#include "process/space.h"
#include "stacks/address_space.h"
#include "wire/stream.h"

enum { MOST_FRAMES = 1024 };

struct native_frame {
    const struct location *location;
    uint64_t pc; /* in the process; a caller's lies inside its call */
    /* Its locals lie from `sp` up to `cfa`, its caller's `sp`. The last frame's `cfa` may be 0. */
    uint64_t sp, cfa;
    uint64_t return_slot; /* where its return address was read, or 0 if that was in a register */
};

enum { MOST_INPUTS = 256 };

/* The registers and the words of the stack that an unwind has depended on. */
struct unwind_inputs {
    bool are_all; /* the stack is whole, and the same values would give it again */
    size_t count;
    /* A register's number, or MACHINE_REGISTERS plus an offset in the copy. */
    uint32_t places[MOST_INPUTS];
    uint32_t sources[MACHINE_REGISTERS]; /* the place that each register's value is now from */
};

struct thread_snapshot {
    uint64_t registers[MACHINE_REGISTERS]; /* by DWARF number */
    uint64_t unknown;                      /* bit N: register N was not captured */
    const unsigned char *stack;            /* from the stack pointer on */
    size_t stack_size;
    /*
     * For perf: the size that was asked for. Its copy ends at a page that the thread never
     * touched. The unwinder then reads that page in the target, after which perf can copy it too.
     */
    size_t stack_wanted;
    /* Optional: memory beyond the copy. Only for a thread that has not run since it was taken. */
    const struct space *rest;
    uint64_t time_ns;             /* chooses among the names of reused JIT code; 0 for the latest */
    struct unwind_inputs *inputs; /* optional; filled in. Only without `rest` */
};

enum unwind_end {
    UNWIND_WHOLE,
    UNWIND_NEEDS_REGISTER, /* the last frame's rule needs `needed_register`, which is unknown */
    UNWIND_OFF_COPY,       /* the copy of the stack is too short */
    UNWIND_NO_TABLES,      /* the last frame has no rule, and no frame pointer that leads on */
    UNWIND_NOT_CODE,       /* `stray_address` is in no known code: stale maps, or a smashed stack */
    UNWIND_TOO_DEEP,
};

struct native_stack {
    size_t count; /* at least 1 */
    enum unwind_end end;
    unsigned needed_register;
    uint64_t stray_address;
    struct native_frame frames[MOST_FRAMES]; /* innermost first, without perch's own tools */
};

void unwind_stack(struct address_space *space, const struct thread_snapshot *thread,
                  struct native_stack *stack);

/* The function around a location by the unwind tables, in the file's addresses, or an empty range.
 */
struct range location_function(const struct location *location);

/* The symbol around a location, or "". Unlike the namer, it never waits and reads no DWARF. */
const char *location_symbol(const struct location *location);

/* Reads the location's file, at an address as it was linked. Returns how many bytes there were. */
size_t location_read_code(const struct location *location, uint64_t address, void *buffer,
                          size_t length);

#endif
