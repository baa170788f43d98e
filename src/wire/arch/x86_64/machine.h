/* What the bundled tools, and the code that reads their samples, must know about x86-64. */
#ifndef PERCH_WIRE_MACHINE_H
#define PERCH_WIRE_MACHINE_H

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

enum {
    MACHINE_REGISTERS = 17,
    MACHINE_SP = 7,
    MACHINE_PC = 16,
    MACHINE_DWARF_REGISTERS = 17,
    MACHINE_STUB_SIZE = 11,
    MACHINE_CALL_PUSHES = 1, /* its return address */
};

#define MACHINE_ADDRESS_MASK UINT64_MAX

/* The registers to ask perf for, and the DWARF number of each in the order that it gives them. */
#define MACHINE_PERF_REGISTERS UINT64_C(0xff01ff)
static inline unsigned machine_perf_register(unsigned index)
{
    static const unsigned char numbers[] = {0, 3, 2,  1,  4,  5,  6,  7, 16,
                                            8, 9, 10, 11, 12, 13, 14, 15};
    return numbers[index];
}

static inline uint64_t machine_ticks(void)
{
    return __builtin_ia32_rdtsc();
}

static inline uintptr_t machine_thread_pointer(void)
{
    uintptr_t pointer;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

/* The registers that unwinding needs, as they are at this very place. */
static inline __attribute__((always_inline)) void machine_capture(uint64_t *registers)
{
    __asm__ volatile("mov %%rbx, 24(%0); mov %%rbp, 48(%0); mov %%rsp, 56(%0)\n"
                     "mov %%r12, 96(%0); mov %%r13, 104(%0); mov %%r14, 112(%0)\n"
                     "mov %%r15, 120(%0); lea 0(%%rip), %%rax; mov %%rax, 128(%0)"
                     :
                     : "D"(registers)
                     : "rax", "memory");
}

/* Where a function that has no frame returns to, or 0 if no register holds that. */
static inline uint64_t machine_link(const uint64_t *registers)
{
    (void)registers;
    return 0;
}

static inline void machine_read_context(uint64_t *registers, const ucontext_t *context)
{
    static const unsigned char order[MACHINE_REGISTERS] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    for (int i = 0; i < MACHINE_REGISTERS; i++)
        registers[i] = (uint64_t)context->uc_mcontext.gregs[order[i]];
}

#endif
