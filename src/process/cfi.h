/*
 * One step up a stack, by the .eh_frame tables in the target's memory.
 *
 * This serves the search for a safe point, which libperch must do with libc alone. It follows the
 * rules that compilers emit and gives up on DWARF expressions. Profiles use elfutils instead.
 */
#ifndef PERCH_PROCESS_CFI_H
#define PERCH_PROCESS_CFI_H

#include "process/space.h"

enum { CFI_REGISTERS = 33 };

struct cfi_frame {
    uint64_t registers[CFI_REGISTERS]; /* by DWARF number */
    uint64_t pc;
};

enum cfi_step { CFI_UNKNOWN, CFI_CALLER, CFI_OUTERMOST };

struct cfi_function {
    struct range range;
    bool frameless; /* it never moves the stack pointer or saves a register, so it is a leaf */
};

/* The function around `pc`, or an empty range. */
struct range cfi_function_at(const struct space *space, uint64_t index, uint64_t pc);

/* Turns `frame` into its caller's. `index` is the .eh_frame_hdr, `pc` a place in the call. */
enum cfi_step cfi_unwind(const struct space *space, uint64_t index, uint64_t pc,
                         unsigned stack_register, struct cfi_frame *frame,
                         struct cfi_function *function);

#endif
