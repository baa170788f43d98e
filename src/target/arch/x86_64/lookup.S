/* Stands in for dlsym. It must jump to the real one, which goes by its caller's address. */
    .text
    .globl lookup_hook
    .hidden lookup_hook
    .type lookup_hook, @function
lookup_hook:
    .cfi_startproc
    push %rdi
    .cfi_adjust_cfa_offset 8
    push %rsi
    .cfi_adjust_cfa_offset 8
    push %rax
    .cfi_adjust_cfa_offset 8
    call imports_before_lookup
    mov 8(%rsp), %rsi
    mov 16(%rsp), %rdi
    add $24, %rsp
    .cfi_adjust_cfa_offset -24
    jmp *%rax
    .cfi_endproc
    .size lookup_hook, . - lookup_hook

    .section .note.GNU-stack, "", @progbits
