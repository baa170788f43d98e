/* See call_block.h. Entered with the block in x0; it is only ever run as a copy in a target. */
#include "session/arch/call_block.h"

#include <sys/syscall.h>

    .section .rodata.trampoline, "a"
    .globl trampoline_start, trampoline_recover, trampoline_last_call, trampoline_end
    .hidden trampoline_start, trampoline_recover, trampoline_last_call, trampoline_end
    .balign 16
trampoline_start:
    mov x19, x0
    mov x0, #0
    ldr x1, [x19, #BLOCK_STACK_SIZE]
    mov x2, #3                      /* PROT_READ | PROT_WRITE */
    mov x3, #(BLOCK_STACK_FLAGS & 0xffff)
    movk x3, #(BLOCK_STACK_FLAGS >> 16), lsl #16
    mov x4, #-1
    mov x5, #0
    mov x8, #SYS_mmap
    svc #0
    str x0, [x19, #BLOCK_STACK]
    tbnz x0, #63, .Lhome
    add x1, x0, x1
    mov sp, x1
    ldr x1, [x19, #BLOCK_GUARD_SIZE]
    cbz x1, .Lcall
    mov x2, #0
    mov x8, #SYS_mprotect
    svc #0
.Lcall:
    mov x29, #0
    ldr x16, [x19, #BLOCK_ERRNO_FUNCTION]
    blr x16
    ldr w1, [x0]
    str w1, [x19, #BLOCK_ERRNO]
    str x0, [x19, #BLOCK_ERRNO_ADDRESS]
    ldp x0, x1, [x19, #BLOCK_ARGUMENTS]
    ldp x2, x3, [x19, #BLOCK_ARGUMENTS + 16]
    ldp x4, x5, [x19, #BLOCK_ARGUMENTS + 32]
    ldr x16, [x19, #BLOCK_FUNCTION]
    blr x16
    str x0, [x19, #BLOCK_RESULT]
    mov x0, x19
trampoline_recover:
    mov x19, x0
    ldr x0, [x19, #BLOCK_ERRNO_ADDRESS]
    cbz x0, .Lhome
    ldr w1, [x19, #BLOCK_ERRNO]
    str w1, [x0]
.Lhome:
    ldp x0, x30, [x19, #BLOCK_FRAME]
    mov sp, x0
    ldr x0, [x19, #BLOCK_STACK]     /* after a failed mmap this is unaligned, and unmaps nothing */
    ldr x1, [x19, #BLOCK_STACK_SIZE]
    mov x8, #SYS_munmap
    svc #0
trampoline_last_call:
    str xzr, [x19, #BLOCK_RUNNING]
    ldr x0, [x19, #BLOCK_NAP + 8]
    cbz x0, 1f
    mov x0, #0
    mov x1, #0
    add x2, x19, #BLOCK_NAP
    mov x3, #0
    mov x8, #SYS_ppoll
    svc #0
1:  ret
trampoline_end:

    .section .note.GNU-stack, "", %progbits
