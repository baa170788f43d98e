/* The way from the slot of a patched allocator's function to its hook. See heap/patched.c. */
#include "registers.inc"

    .text
    .globl heap_patch_entry
    .hidden heap_patch_entry

/* The slot has pushed its address. Beside the stack's usual contents lie 16 vector registers. */
    .balign 16
heap_patch_entry:
    .cfi_startproc
    .cfi_personality 0x1b, heap_patch_unwound
    .cfi_def_cfa_offset 16
    save_all
    mov %rsp, %rdi
    sub $256, %rsp
    .cfi_adjust_cfa_offset 256
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movups %xmm\number, 16 * \number(%rsp)
    .endr
    push 344(%rsp)                  /* the return address, for those that follow frame pointers */
    .cfi_adjust_cfa_offset 8
    call_aligned heap_patch_enter
    add $8, %rsp
    .cfi_adjust_cfa_offset -8
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movups 16 * \number(%rsp), %xmm\number
    .endr
    add $256, %rsp
    .cfi_adjust_cfa_offset -256
    restore_all
    lea 8(%rsp), %rsp
    .cfi_adjust_cfa_offset -8
    jmp *-8(%rsp)
    .cfi_endproc

    .globl heap_patch_return
    .hidden heap_patch_return
heap_patch_return:
    .cfi_startproc
    ret
    .cfi_endproc

    .section .note.GNU-stack, "", @progbits
