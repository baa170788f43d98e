#ifndef PERCH_SESSION_CPU_H
#define PERCH_SESSION_CPU_H

#include <elf.h>
#include <linux/audit.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/user.h>

#define ARCH_NAME "aarch64"
#define ARCH_MACHINE EM_AARCH64
#define ARCH_AUDIT AUDIT_ARCH_AARCH64

enum {
    ARCH_STACK_REGISTER = 31, /* its DWARF number */
    ARCH_SYSCALL_SIZE = 4,
    ARCH_CALL_PUSH = 0, /* how far a call instruction moves the stack pointer */
    ARCH_CONTEXT_SIZE = 472,
    ARCH_CONTEXT_OFFSET = 128,       /* from the stack pointer, when a handler has returned */
    ARCH_CONTROL_BLOCK_BELOW = 2304, /* how far libc's thread struct reaches below the pointer */
    ARCH_HIDES_RESTART = 1, /* whether the kernel rewinds a call before the tracer sees it */
};

struct extended_state {
    struct user_fpsimd_struct simd;
    size_t sve_size;          /* 0 unless the thread's SVE registers are live */
    unsigned char sve[16384]; /* as NT_ARM_SVE gives them */
};

#endif
