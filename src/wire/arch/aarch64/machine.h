/* What the bundled tools, and the code that reads their samples, must know about aarch64. */
#ifndef PERCH_WIRE_MACHINE_H
#define PERCH_WIRE_MACHINE_H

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
    MACHINE_CALL_PUSHES = 0, /* its return address */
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

#endif
