/* See call_block.h. Entered with the block in %rdi; it is only ever run as a copy in a target. */
#include "session/arch/call_block.h"

#include <sys/syscall.h>

    .section .rodata.trampoline, "a"
    .globl trampoline_start, trampoline_recover, trampoline_last_call, trampoline_end
    .hidden trampoline_start, trampoline_recover, trampoline_last_call, trampoline_end
    .balign 16
trampoline_start:
    mov %rdi, %rbx
    xor %edi, %edi
    mov BLOCK_STACK_SIZE(%rbx), %rsi
    mov $3, %edx                    /* PROT_READ | PROT_WRITE */
    mov $BLOCK_STACK_FLAGS, %r10d
    mov $-1, %r8
    xor %r9d, %r9d
    mov $SYS_mmap, %eax
    syscall
    mov %rax, BLOCK_STACK(%rbx)
    test %rax, %rax
    js .Lhome
    lea (%rax,%rsi), %rsp
    mov BLOCK_GUARD_SIZE(%rbx), %rsi
    test %rsi, %rsi
    jz .Lcall
    mov %rax, %rdi
    xor %edx, %edx
    mov $SYS_mprotect, %eax
    syscall
.Lcall:
    emms                            /* a callee expects an empty x87 stack */
    xor %ebp, %ebp
    call *BLOCK_ERRNO_FUNCTION(%rbx)
    mov (%rax), %ecx
    mov %ecx, BLOCK_ERRNO(%rbx)
    mov %rax, BLOCK_ERRNO_ADDRESS(%rbx)
    mov BLOCK_ARGUMENTS(%rbx), %rdi
    mov BLOCK_ARGUMENTS+8(%rbx), %rsi
    mov BLOCK_ARGUMENTS+16(%rbx), %rdx
    mov BLOCK_ARGUMENTS+24(%rbx), %rcx
    mov BLOCK_ARGUMENTS+32(%rbx), %r8
    mov BLOCK_ARGUMENTS+40(%rbx), %r9
    xor %eax, %eax
    call *BLOCK_FUNCTION(%rbx)
    mov %rax, BLOCK_RESULT(%rbx)
    mov %rbx, %rdi
trampoline_recover:
    mov %rdi, %rbx
    mov BLOCK_ERRNO_ADDRESS(%rbx), %rax
    test %rax, %rax
    jz .Lhome
    mov BLOCK_ERRNO(%rbx), %ecx
    mov %ecx, (%rax)
.Lhome:
    mov BLOCK_FRAME(%rbx), %rsp
    mov BLOCK_STACK(%rbx), %rdi     /* after a failed mmap this is unaligned, and unmaps nothing */
    mov BLOCK_STACK_SIZE(%rbx), %rsi
    mov $SYS_munmap, %eax
    syscall
trampoline_last_call:
    movq $0, BLOCK_RUNNING(%rbx)
    cmpq $0, BLOCK_NAP+8(%rbx)
    je 1f
    xor %edi, %edi
    xor %esi, %esi
    lea BLOCK_NAP(%rbx), %rdx
    xor %r10d, %r10d
    mov $SYS_ppoll, %eax
    syscall
1:  ret
trampoline_end:

    .section .note.GNU-stack, "", @progbits
