/* The way into and out of a traced call. See thunks.h. Vector registers are never touched. */
#include "wire/sizes.h"

.macro save
    stp x8, x30, [sp, #-144]!
    .cfi_def_cfa_offset 144
    .cfi_offset x30, -136
    stp x0, x1, [sp, #16]
    stp x2, x3, [sp, #32]
    stp x4, x5, [sp, #48]
    stp x6, x7, [sp, #64]
    stp x9, x10, [sp, #80]          /* some conventions have the callee keep these */
    stp x11, x12, [sp, #96]
    stp x13, x14, [sp, #112]
    str x15, [sp, #128]
.endm

.macro restore
    ldp x0, x1, [sp, #16]
    ldp x2, x3, [sp, #32]
    ldp x4, x5, [sp, #48]
    ldp x6, x7, [sp, #64]
    ldp x9, x10, [sp, #80]
    ldp x11, x12, [sp, #96]
    ldp x13, x14, [sp, #112]
    ldr x15, [sp, #128]
    ldp x8, x30, [sp], #144
    .cfi_def_cfa_offset 0
    .cfi_restore x30
.endm

    .text
    .globl trace_stubs, trace_thunks
    .hidden trace_stubs, trace_thunks

    .balign 8
trace_stubs:
    .cfi_startproc
    .rept TRACE_FUNCTIONS
    adr x16, .
    b .Lenter
    .endr
.Lenter:
    save
    adrp x0, trace_stubs
    add x0, x0, :lo12:trace_stubs
    sub x0, x16, x0
    lsr x0, x0, #3
    add x1, sp, #144
    mov x2, x30
    bl trace_enter
    mov x16, x0
    mov x17, x1
    restore
    cbz x17, .Luntimed
    tbnz x17, #0, .Llazy_entry      /* see machine_lazy_route */
    add x30, x17, #4                /* the thunk's unwind rule goes by x30 */
    br x17
.Luntimed:
    br x16
.Llazy_entry:
    sub x17, x17, #1
    br x17
    .cfi_endproc

.Lleave:
    .cfi_startproc
    save
    add x0, sp, #144
    mov x1, x30
    bl trace_leave
    str x0, [sp, #8]
    restore
    ret
    .cfi_endproc

#define SP 31
#define RETURN 30
#define SCRATCH 17
/*
 * The pc is x30, less its signature. But LLVM's unwinder leaves x30 as it found it, and alone has a
 * number for the pc. So that is taken if x30 does not lead to a thunk's first two instructions.
 */
#define UNSIGNED_X30 REGISTER(RETURN, 0), LITERAL(16), SHIFT_LEFT, LITERAL(16), SHIFT_RIGHT
#define THUNK_START 0x0e, 0x00, 0x02, 0x3f, 0xd6, 0x1e, 0x00, 0x00, 0x10
#define LLVM_PC 0x92, 32, 0
#define PC UNSIGNED_X30, COPY, CONSTANT(-THUNK_SIZE), AND, LOAD, THUNK_START, EQUALS, SKIP_IF(4), DROP, LLVM_PC
#define PC_SIZE 29
#include "target/arch/thunk_frames.inc"

    third_frame

    .balign 4096
trace_thunks:
    .cfi_startproc
    thunk_frames
    .set page, 0
    .rept TRACE_SITES / THUNKS_PER_PAGE
    .quad trace_sites + page - ., 0
    .set page, page + 4096
    .rept THUNKS_PER_PAGE - 1
    blr x16
    adr x30, .                      /* a function that returns twice need not restore it */
    b .Lleave
    brk #0
    .endr
    .endr
    .cfi_endproc

    .section .note.GNU-stack, "", %progbits
