/* What the tools would otherwise ask of the C library, for x86-64. */
#ifndef PERCH_TARGET_MACHINE_RUNTIME_H
#define PERCH_TARGET_MACHINE_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MACHINE_CAN_PATCH 1
#define MACHINE_USES_WIDE_VECTORS 0 /* a system call keeps every vector register */
#define MACHINE_SIGNAL_RETURN "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05" /* mov $15, %rax; syscall */

static inline long machine_system_call(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static inline uintptr_t machine_stack_pointer(void)
{
    uintptr_t pointer;
    __asm__ volatile("mov %%rsp, %0" : "=r"(pointer));
    return pointer;
}

static inline void machine_copy(unsigned char *to, const unsigned char *from, size_t size)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

static inline const unsigned char *machine_past_landing_pad(const unsigned char *code)
{
    return __builtin_memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? code + 4 : code; /* endbr64 */
}

/* Where the jump at a function's start leads, if it is of the kind that a patch writes, or NULL. */
enum { MACHINE_PATCH_BYTES = 9 };
static inline const void *machine_patch_target(const unsigned char *code)
{
    int32_t distance;
    code = machine_past_landing_pad(code);
    __builtin_memcpy(&distance, code + 1, sizeof distance);
    return *code == 0xe9 ? code + 1 + sizeof distance + distance : NULL;
}

/* Whether the instruction before calls a fixed function or an import, and not through a register.
 */
static inline bool machine_follows_call_by_name(const unsigned char *code)
{
    bool may_use_register = code[-2] == 0xff && (code[-1] & 0xf8) == 0xd0;
    return !may_use_register && (code[-5] == 0xe8 || (code[-6] == 0xff && code[-5] == 0x15));
}

/* The trace stubs take a negative second word for the complement of what mold's PLT puts in r11. */
static inline void machine_lazy_route(void *route[2], void **slot, void *entry, uint32_t number)
{
    (void)slot;
    route[0] = entry;
    route[1] = (void *)~(uintptr_t)number;
}

#endif
