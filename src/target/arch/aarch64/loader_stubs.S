/* Stand in for dlopen and dlsym. They must jump to the real ones, which go by their caller. */
#include "wire/sizes.h"

    .text
    .globl loader_stubs
    .hidden loader_stubs
    .balign LOADER_STUB_SIZE
loader_stubs:
    .cfi_startproc
    .set stub, 0
    .rept LOADER_STUBS
    mov w16, #stub
    b .Lenter
    .balign LOADER_STUB_SIZE
    .set stub, stub + 1
    .endr
.Lenter:
    stp x30, x0, [sp, #-48]!
    .cfi_def_cfa_offset 48
    .cfi_offset x30, -48
    stp x1, x2, [sp, #16]
    str x3, [sp, #32]
    add x1, sp, #8
    mov w0, w16
    mov x2, sp
    add x3, sp, #48
    bl loader_call_enter
    mov x16, x0
    ldp x1, x2, [sp, #16]
    ldr x3, [sp, #32]
    ldp x30, x0, [sp], #48
    .cfi_def_cfa_offset 0
    .cfi_restore x30
    br x16
    .cfi_endproc

    .section .note.GNU-stack, "", %progbits
