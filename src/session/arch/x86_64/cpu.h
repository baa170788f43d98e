#ifndef PERCH_SESSION_CPU_H
#define PERCH_SESSION_CPU_H

#include <elf.h>
#include <linux/audit.h>
#include <stddef.h>
#include <stdint.h>

#define ARCH_NAME "x86-64"
#define ARCH_MACHINE EM_X86_64
#define ARCH_AUDIT AUDIT_ARCH_X86_64

enum {
    ARCH_STACK_REGISTER = 7, /* its DWARF number */
    ARCH_SYSCALL_SIZE = 2,
    ARCH_CALL_PUSH = 8, /* how far a call instruction moves the stack pointer */
    ARCH_CONTEXT_SIZE = 304,
    ARCH_CONTEXT_OFFSET = 0,      /* from the stack pointer, when a handler has returned */
    ARCH_CONTROL_BLOCK_BELOW = 0, /* how far libc's thread struct reaches below the pointer */
    ARCH_HIDES_RESTART = 0,       /* whether the kernel rewinds a call before the tracer sees it */
};

/* An XSAVE area in the standard layout, as ptrace gives it. */
struct extended_state {
    size_t size;
    uint64_t frame_features; /* what a signal frame of this thread may hold */
    size_t frame_size;
    unsigned char area[32768];
};

/* Sets the two frame_ members. `tile_offset` is where AMX's tile data starts. */
void xsave_fit_frame(struct extended_state *state, size_t tile_offset);

#endif
