/* How code for aarch64 reaches its imports. */
#ifndef PERCH_TARGET_MACHINE_IMPORTS_H
#define PERCH_TARGET_MACHINE_IMPORTS_H

#include "machine.h"

enum {
    MACHINE_CALL_SLOT = R_AARCH64_JUMP_SLOT,
    MACHINE_DATA_SLOT = R_AARCH64_ABS64,
    MACHINE_COPY_SLOT = R_AARCH64_COPY,
    MACHINE_ADDRESS_SLOT = R_AARCH64_GLOB_DAT,
    MACHINE_CALL_SLOTS_ADD = true,
};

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
    uintptr_t table;     /* unused */
    uintptr_t pages[32]; /* from the latest adrp into each register */
};

/* The slot that the code at `at` may use, or 0. `*calls` tells whether it only goes there. */
static inline uintptr_t machine_slot_use(struct machine_scanner *scanner, const unsigned char *at,
                                         size_t room, bool *calls)
{
    (void)room;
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
    *calls = page && machine_only_calls(code, written);
    return page ? page + (uintptr_t)(*code >> 10 & 0xfff) * 8 : 0;
}

/* The scanner must see every instruction, so none is passed over. */
enum { MACHINE_CODE_STRIDE = 1 };
static inline uint64_t machine_possible_uses(const unsigned char *at, uintptr_t low, uintptr_t high)
{
    (void)at, (void)low, (void)high;
    return 1;
}

/* Whether the code is a PLT's way into the loader: `stp x16, x30`, perhaps after a `bti c`. */
enum { MACHINE_LAZY_ENTRY_BYTES = 8 };
static inline bool machine_is_lazy_entry(const unsigned char *at, uint32_t number)
{
    (void)number;
    const uint32_t *code = (const uint32_t *)(const void *)at;
    return code[code[0] == 0xd503245f] == 0xa9bf7bf0;
}

#endif
