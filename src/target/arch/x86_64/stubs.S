/* The way into and out of a traced call. See thunks.h. Vector registers are never touched. */
#include "registers.inc"
#include "wire/sizes.h"

    .text
    .globl trace_stubs, trace_thunks, trace_patch_entry
    .hidden trace_stubs, trace_thunks, trace_patch_entry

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
    lea 72(%rsp), %rdx
    and $4095, %edx                 /* at the very top of a stack, there is no return address */
    jz 1f
    mov 72(%rsp), %rdx
1:  call trace_enter
    mov %rax, 64(%rsp)
    mov %rdx, %r11
    test %rdx, %rdx
    restore r10, rax, r9, r8, rcx, rdx, rsi, rdi
    jle .Luntimed
    /* The thunk's call puts its own return address where the caller's was. */
    add $16, %rsp
    .cfi_adjust_cfa_offset -16
    jmp *%r11
.Luntimed:
    .cfi_adjust_cfa_offset 16
    not %r11                        /* see machine_lazy_route */
    add $8, %rsp
    .cfi_adjust_cfa_offset -8
    jmp *-8(%rsp)
    .cfi_endproc

/* The same from a slot, which has pushed its address. No signal's frame reaches the red zone. */
trace_patch_entry:
    .cfi_startproc
    .cfi_def_cfa_offset 16
    save rax
    save_all
    mov 88(%rsp), %rdi
    lea 104(%rsp), %rsi
    call_aligned trace_patch_enter
    mov %rax, 88(%rsp)
    mov %rdx, 80(%rsp)
    test %rdx, %rdx
    jz .Lpatch_untimed
    .cfi_remember_state
    restore_all
    lea 24(%rsp), %rsp
    .cfi_adjust_cfa_offset -24
    jmp *-24(%rsp)
.Lpatch_untimed:
    .cfi_restore_state
    restore_all
    lea 16(%rsp), %rsp
    .cfi_def_cfa_offset 8
    jmp *-8(%rsp)
    .cfi_endproc

/* Called by a thunk. It leaves the caller's return address below its own. */
.Lleave:
    .cfi_startproc
    save rax
    save_all
    lea 96(%rsp), %rdi
    mov 88(%rsp), %rsi
    call_aligned trace_leave
    mov %rax, 80(%rsp)
    restore_all
    lea 8(%rsp), %rsp
    .cfi_adjust_cfa_offset -8
    ret
    .cfi_endproc

.Lreturn:
    .cfi_startproc
    .cfi_def_cfa_offset 0
    .cfi_offset %rip, -16
    push -16(%rsp)
    .cfi_def_cfa_offset 8
    .cfi_offset %rip, -8
    ret
    .cfi_endproc

#define SP 7
#define RETURN 16
#define SCRATCH 11
#define PC REGISTER(RETURN, 0)
#define PC_SIZE 2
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
    call *-16(%rsp)
    .byte 0xe8                      /* a function that returns twice leaves no trace on the stack */
    .long .Lleave - . - 4
    .byte 0xe9
    .long .Lreturn - . - 4
    int3
    int3
    .endr
    .endr
    .cfi_endproc

    .section .note.GNU-stack, "", @progbits
