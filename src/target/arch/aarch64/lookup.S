/* Stands in for dlsym. It must jump to the real one, which goes by its caller's address. */
    .text
    .globl lookup_hook
    .hidden lookup_hook
    .type lookup_hook, %function
lookup_hook:
    .cfi_startproc
    stp x30, x0, [sp, #-32]!
    .cfi_def_cfa_offset 32
    .cfi_offset x30, -32
    str x1, [sp, #16]
    bl imports_before_lookup
    mov x16, x0
    ldr x1, [sp, #16]
    ldp x30, x0, [sp], #32
    .cfi_def_cfa_offset 0
    .cfi_restore x30
    br x16
    .cfi_endproc
    .size lookup_hook, . - lookup_hook

    .section .note.GNU-stack, "", %progbits
