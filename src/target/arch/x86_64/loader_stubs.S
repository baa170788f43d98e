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
    mov $stub, %r11d
    jmp .Lenter
    .balign LOADER_STUB_SIZE, 0xcc
    .set stub, stub + 1
    .endr
.Lenter:
    sub $40, %rsp
    .cfi_adjust_cfa_offset 40
    mov %rdi, (%rsp)
    mov %rsi, 8(%rsp)
    mov %rdx, 16(%rsp)
    mov %rcx, 24(%rsp)
    mov %rsp, %rsi
    mov %r11d, %edi
    lea 40(%rsp), %rdx
    lea 48(%rsp), %rcx
    call loader_call_enter
    mov (%rsp), %rdi
    mov 8(%rsp), %rsi
    mov 16(%rsp), %rdx
    mov 24(%rsp), %rcx
    add $40, %rsp
    .cfi_adjust_cfa_offset -40
    jmp *%rax
    .cfi_endproc

    .section .note.GNU-stack, "", @progbits
