/* Holds the general and vector registers that a callee may use, SVE's if asked, and the flags. */
#define GENERAL 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17
#define VECTORS 0, 1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    .arch armv8.2-a+sve
.macro transfer operation, base
    .irp i, GENERAL
    \operation x\i, [\base, #8 * \i]
    .endr
    add x3, \base, #1024
    cbnz x2, 8f
    .irp i, VECTORS
    \operation q\i, [x3, #16 * \i]
    .endr
    b 9f
8:  .irp i, VECTORS
    \operation z\i, [x3, #\i, mul vl]
    .endr
    add x3, \base, #256
    .irp i, 0, 1, 7, 15
    \operation p\i, [x3, #\i, mul vl]
    .endr
9:
.endm

    .text
    .globl hold_registers
    .type hold_registers, %function
hold_registers:
    transfer ldr, x0
    mov x4, #0x100000
    cmp x4, x4
1:  sub x4, x4, #1
    cbnz x4, 1b
    b.eq 2f
    strb wzr, [x1]
2:  transfer str, x1
    ret

    .section .note.GNU-stack, "", %progbits
