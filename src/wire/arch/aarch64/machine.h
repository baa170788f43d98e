/* What the bundled tools, and the code that reads their samples, must know about aarch64. */
#ifndef PERCH_WIRE_MACHINE_H
#define PERCH_WIRE_MACHINE_H

#include "wire/sizes.h"

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

enum {
    MACHINE_REGISTERS = 33,
    MACHINE_SP = 31,
    MACHINE_PC = 32,
    MACHINE_DWARF_REGISTERS = 32,
    MACHINE_STUB_SIZE = 8,
    MACHINE_CALL_SLOT = R_AARCH64_JUMP_SLOT,
    MACHINE_ADDRESS_SLOT = R_AARCH64_GLOB_DAT,
};

/* A saved return address may carry a signature above these bits. */
#define MACHINE_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)

/* The registers to ask perf for, and the DWARF number of each in the order that it gives them. */
#define MACHINE_PERF_REGISTERS ((UINT64_C(1) << MACHINE_REGISTERS) - 1)
static inline unsigned machine_perf_register(unsigned index)
{
    return index;
}

static inline uint64_t machine_ticks(void)
{
    uint64_t ticks;
    __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}

static inline uintptr_t machine_thread_pointer(void)
{
    return (uintptr_t)__builtin_thread_pointer();
}

/* The registers that unwinding needs, as they are at this very place. */
static inline __attribute__((always_inline)) void machine_capture(uint64_t *registers)
{
    __asm__ volatile("stp x19, x20, [%0, #152]; stp x21, x22, [%0, #168]\n"
                     "stp x23, x24, [%0, #184]; stp x25, x26, [%0, #200]\n"
                     "stp x27, x28, [%0, #216]; stp x29, x30, [%0, #232]\n"
                     "mov x16, sp; adr x17, .; stp x16, x17, [%0, #248]"
                     :
                     : "r"(registers)
                     : "x16", "x17", "memory");
}

static inline void machine_read_context(uint64_t *registers, const ucontext_t *context)
{
    for (int i = 0; i < MACHINE_SP; i++)
        registers[i] = context->uc_mcontext.regs[i];
    registers[MACHINE_SP] = context->uc_mcontext.sp;
    registers[MACHINE_PC] = context->uc_mcontext.pc;
}

/* Where a function that has no frame returns to, or 0 if no register holds that. */
static inline uint64_t machine_link(const uint64_t *registers)
{
    return registers[30] & MACHINE_ADDRESS_MASK;
}

static inline bool machine_uses_register(uint32_t code, uint32_t number)
{
    bool first = (code >> 5 & 31) == number;
    if ((code & 0x0e000000) == 0x0a000000) /* arithmetic on registers */
        return first || (code >> 16 & 31) == number;
    if ((code & 0x0e400000) == 0x08000000) /* a store of one or two */
        return (code & 31) == number ||
               ((code & 0x30000000) == 0x20000000 && (code >> 10 & 31) == number);
    return (code & 0x1f000000) == 0x11000000 && first; /* an addition, or a comparison */
}

enum { MACHINE_CODE_STEP = 4, MACHINE_CODE_WINDOW = 4 * 24 };

/* A mere call loads into a register that does not outlive it, and only branches there. */
static inline bool machine_only_calls(const uint32_t *code, uint32_t loaded)
{
    for (int i = 1; loaded < 18 && i < MACHINE_CODE_WINDOW / 4; i++) {
        if ((code[i] & 0xffdfffff) == (0xd61f0000 | loaded << 5))
            return true;
        if ((code[i] & 0x1c000000) == 0x14000000 || machine_uses_register(code[i], loaded))
            break; /* at any other branch, too */
    }
    return false;
}

struct machine_scanner {
    uintptr_t pages[32]; /* from the latest adrp into each register */
};

/* The slot that the code at `at` may load for some purpose other than calling it, or 0. */
static inline uintptr_t machine_address_load(struct machine_scanner *scanner,
                                             const unsigned char *at)
{
    const uint32_t *code = (const uint32_t *)(const void *)at;
    uint32_t written = *code & 31;
    uintptr_t page = scanner->pages[*code >> 5 & 31];
    if ((*code & 0x9f000000) == 0x90000000) {
        int64_t pages = (int64_t)((*code >> 3 & 0x1ffffc) | (*code >> 29 & 3));
        scanner->pages[written] = ((uintptr_t)at & ~(uintptr_t)0xfff) +
                                  (uintptr_t)(((pages ^ 0x100000) - 0x100000) * 4096);
    }
    if ((*code & 0xffc00000) != 0xf9400000)
        return 0;
    scanner->pages[written] = 0;
    return page && !machine_only_calls(code, written) ? page + (uintptr_t)(*code >> 10 & 0xfff) * 8
                                                      : 0;
}

#endif
