/* What the tools would otherwise ask of the C library, for aarch64. */
#ifndef PERCH_TARGET_MACHINE_RUNTIME_H
#define PERCH_TARGET_MACHINE_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MACHINE_CAN_PATCH 0
/* A symbol's mark that it may pass values in SVE's registers, which a system call cuts short. */
#define MACHINE_USES_WIDE_VECTORS STO_AARCH64_VARIANT_PCS
#define MACHINE_SIGNAL_RETURN "\x68\x11\x80\xd2\x01\x00\x00\xd4" /* mov x8, #139; svc #0 */

/* Whether the instruction before is a `bl`, and so no call through a register. */
static inline bool machine_follows_call_by_name(const uint32_t *code)
{
    return code[-1] >> 26 == 0x25;
}

enum { MACHINE_PATCH_BYTES = 0 };
static inline const void *machine_patch_target(const unsigned char *code)
{
    (void)code;
    return NULL;
}

static inline long machine_system_call(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

static inline uintptr_t machine_stack_pointer(void)
{
    uintptr_t pointer;
    __asm__ volatile("mov %0, sp" : "=r"(pointer));
    return pointer;
}

static inline void machine_copy(unsigned char *to, const unsigned char *from, size_t size)
{
    struct __attribute__((may_alias)) block {
        unsigned char bytes[32];
    };
    for (; size >= sizeof(struct block); size -= sizeof(struct block)) {
        *(struct block *)to = *(const struct block *)from;
        to += sizeof(struct block), from += sizeof(struct block);
    }
    while (size--)
        *to++ = *from++;
}

/* The entry needs its slot in x16. The trace stubs take an odd second word for one past the entry.
 */
static inline void machine_lazy_route(void *route[2], void **slot, void *entry, uint32_t number)
{
    (void)number;
    route[0] = slot;
    route[1] = (char *)entry + 1;
}

#endif
