/* The way into and out of a traced call. See trace_calls.c. Vector registers are never touched. */
#include "wire/sizes.h"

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

    .text
    .globl trace_stubs, trace_thunks
    .hidden trace_stubs, trace_thunks

    .balign 16
trace_stubs:
    .cfi_startproc
    .set function, 0
    .rept TRACE_FUNCTIONS
    mov $function, %r11d
    .byte 0xe9                      /* a jmp of fixed size, which assembles much faster */
    .long .Lenter - . - 4
    .set function, function + 1
    .endr
.Lenter:
    save r11, rdi, rsi, rdx, rcx, r8, r9, rax, r10
    mov %r11d, %edi
    lea 80(%rsp), %rsi
    mov 72(%rsp), %rdx
    call trace_enter
    mov %rax, %r11
    mov %rdx, 64(%rsp)
    test %rdx, %rdx
    restore r10, rax, r9, r8, rcx, rdx, rsi, rdi
    jz .Luntimed
    /* The thunk's call puts its own return address where the caller's was. */
    add $16, %rsp
    .cfi_adjust_cfa_offset -16
    jmp *-16(%rsp)
.Luntimed:
    .cfi_adjust_cfa_offset 16
    add $8, %rsp
    .cfi_adjust_cfa_offset -8
    jmp *%r11
    .cfi_endproc

.Lleave:
    .cfi_startproc
    .cfi_def_cfa_offset 0
    .cfi_register %rip, %r11
    push %r11
    .cfi_def_cfa_offset 8
    .cfi_offset %rip, -8
    save r11, rdi, rsi, rdx, rcx, r8, r9, rax, r10
    lea 80(%rsp), %rdi
    mov 72(%rsp), %rsi
    call trace_leave
    mov %rax, 72(%rsp)
    restore r10, rax, r9, r8, rcx, rdx, rsi, rdi, r11
    ret
    .cfi_endproc

    .balign 4096
trace_thunks:
    .cfi_startproc
    /* libgcc tells frames apart by their CFA, so this empty frame claims one of its own. */
    .cfi_def_cfa_offset 8
    .cfi_val_offset %rsp, -8
    /* The return address lies at (pc & -16) + *(pc & -4096). */
    .cfi_escape 0x10, 16, 13, 0x80, 0, 0x12, 0x0b, 0x00, 0xf0, 0x1a, 0x06, 0x16, 0x09, 0xf0, 0x1a, 0x22
    .set page, 0
    .rept TRACE_SITES / THUNKS_PER_PAGE
    .quad trace_sites + page - ., 0
    .set page, page + 4096
    .rept THUNKS_PER_PAGE - 1
    call *%r11
    lea 0(%rip), %r11               /* a function that returns twice leaves no trace on the stack */
    .byte 0xe9
    .long .Lleave - . - 4
    int3
    .endr
    .endr
    .cfi_endproc

    .section .note.GNU-stack, "", @progbits
