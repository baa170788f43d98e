/* Holds general, vector and x87 registers, the carry and direction flags, and the red zone. */
#define GENERAL rax, rbx, rbp, r8, r9, r10, r11, r12, r13, r14, r15
#define SIXTEEN 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    .text
    .globl hold_registers
    .type hold_registers, @function
hold_registers:
    .irp r, rbx, rbp, r12, r13, r14, r15
    push %\r
    .endr
    .irp i, SIXTEEN
    mov 1024 + 8 * \i(%rdi), %rax
    mov %rax, -8 - 8 * \i(%rsp)
    movdqu 32 * \i(%rdi), %xmm\i
    .endr
    test %rdx, %rdx
    jz 1f
    .irp i, SIXTEEN
    vmovdqu 32 * \i(%rdi), %ymm\i
    .endr
1:  fildq 2048(%rdi)
    .set at, 512
    .irp r, GENERAL
    mov at(%rdi), %\r
    .set at, at + 8
    .endr
    mov $2000000, %ecx
    std
    stc
2:  dec %ecx
    jnz 2b
    jc 3f
    incb 4096(%rsi)
3:  cld
    .set at, 512
    .irp r, GENERAL
    mov %\r, at(%rsi)
    .set at, at + 8
    .endr
    fistpq 2048(%rsi)
    .irp i, SIXTEEN
    mov -8 - 8 * \i(%rsp), %rax
    mov %rax, 1024 + 8 * \i(%rsi)
    movdqu %xmm\i, 32 * \i(%rsi)
    .endr
    test %rdx, %rdx
    jz 4f
    .irp i, SIXTEEN
    vmovdqu %ymm\i, 32 * \i(%rsi)
    .endr
    vzeroupper
4:  .irp r, r15, r14, r13, r12, rbp, rbx
    pop %\r
    .endr
    ret

/* Spins inside a restartable sequence. The argument is the thread's struct rseq. */
    .globl spin_in_sequence
    .type spin_in_sequence, @function
spin_in_sequence:
    mov $200000000, %ecx
.Lretry:
    lea .Ldescriptor(%rip), %rax
    mov %rax, 8(%rdi)
.Lstart:
    dec %ecx
    jg .Lstart
.Lend:
    ret
    .long 0x53053053                /* glibc's signature */
.Labort:
    jmp .Lretry

    .data
    .balign 32
.Ldescriptor:
    .quad 0, .Lstart, .Lend - .Lstart, .Labort

    .section .note.GNU-stack, "", @progbits
