/* How code for x86-64 reaches its imports. */
#ifndef PERCH_TARGET_MACHINE_IMPORTS_H
#define PERCH_TARGET_MACHINE_IMPORTS_H

#include "machine.h"

enum {
    MACHINE_CALL_SLOT = R_X86_64_JUMP_SLOT,
    MACHINE_DATA_SLOT = R_X86_64_64,
    MACHINE_ADDRESS_SLOT = R_X86_64_GLOB_DAT,
};

struct machine_scanner {
    char unused; /* each instruction names its address in full */
};

/* The slot that the code at `at` may load for some purpose other than calling it, or 0. */
enum { MACHINE_CODE_STEP = 1, MACHINE_CODE_WINDOW = 6 };
static inline uintptr_t machine_address_load(struct machine_scanner *scanner,
                                             const unsigned char *at)
{
    (void)scanner;
    bool is_call_or_jump = at[0] == 0xff && (at[1] == 0x15 || at[1] == 0x25);
    if ((at[1] & 0xc7) != 0x05 || is_call_or_jump)
        return 0;
    int32_t offset;
    __builtin_memcpy(&offset, at + 2, sizeof offset);
    return (uintptr_t)at + MACHINE_CODE_WINDOW + (uintptr_t)(intptr_t)offset;
}

/* Whether one of the next MACHINE_CODE_STRIDE steps could be such a load. Few can. */
enum { MACHINE_CODE_STRIDE = 16 };
static inline bool machine_may_load_address(const unsigned char *at, uintptr_t low, uintptr_t high)
{
    typedef char bytes __attribute__((vector_size(16), aligned(1), may_alias));
    bytes relative = (*(const bytes *)(at + 1) & (char)0xc7) == 0x05;
    for (int marks = __builtin_ia32_pmovmskb128(relative); marks; marks &= marks - 1)
        if (machine_address_load(NULL, at + __builtin_ctz((unsigned)marks)) - low <= high - low)
            return true;
    return false;
}

#endif
