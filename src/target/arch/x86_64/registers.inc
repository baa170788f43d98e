/*
 * A caller in the same module may keep values in any register that its callee leaves alone, and
 * need not align the stack. So the stubs around a patched function keep all, and the flags.
 */
.macro save registers:vararg
    .irp register, \registers
    push %\register
    .cfi_adjust_cfa_offset 8
    .endr
.endm

.macro restore registers:vararg
    .irp register, \registers
    pop %\register
    .cfi_adjust_cfa_offset -8
    .endr
.endm

/* Ten words. The arguments come out in their order at the bottom. popf would be much slower. */
.macro save_all
    save rax
    lahf
    seto %al
    save rax, r11, r10, r9, r8, rcx, rdx, rsi, rdi
.endm

.macro restore_all
    restore rdi, rsi, rdx, rcx, r8, r9, r10, r11, rax
    add $127, %al
    sahf
    restore rax
.endm

.macro call_aligned function
    save rbp
    .cfi_rel_offset %rbp, 0
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    and $-16, %rsp
    call \function
    leave
    .cfi_def_cfa_register %rsp
    .cfi_adjust_cfa_offset -8
    .cfi_restore %rbp
.endm
