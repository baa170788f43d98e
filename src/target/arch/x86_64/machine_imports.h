/* How code for x86-64 reaches its imports. */
#ifndef PERCH_TARGET_MACHINE_IMPORTS_H
#define PERCH_TARGET_MACHINE_IMPORTS_H

#include "machine.h"
#include "machine_runtime.h"

enum {
    MACHINE_CALL_SLOT = R_X86_64_JUMP_SLOT,
    MACHINE_DATA_SLOT = R_X86_64_64,
    MACHINE_COPY_SLOT = R_X86_64_COPY,
    MACHINE_ADDRESS_SLOT = R_X86_64_GLOB_DAT,
    MACHINE_CALL_SLOTS_ADD = false, /* with -z mark-plt, the addend says where the PLT entry is */
};

struct machine_scanner {
    uintptr_t table; /* what the large code model counts from */
};

/* The slot that the code at `at` may use, or 0. `*calls` tells whether it only goes there. */
enum { MACHINE_CODE_STEP = 1, MACHINE_CODE_WINDOW = 6 };
static inline uintptr_t machine_slot_use(struct machine_scanner *scanner, const unsigned char *at,
                                         size_t room, bool *calls)
{
    uintptr_t from_table;
    if ((at[0] & 0xfe) == 0x48 && (at[1] & 0xf8) == 0xb8 && room >= 2 + sizeof from_table) {
        __builtin_memcpy(&from_table, at + 2, sizeof from_table); /* movabs */
        return scanner->table + from_table;
    }
    if ((at[1] & 0xc7) != 0x05)
        return 0;
    *calls = at[0] == 0xff && (at[1] == 0x15 || at[1] == 0x25);
    int32_t offset;
    __builtin_memcpy(&offset, at + 2, sizeof offset);
    uintptr_t slot = (uintptr_t)at + MACHINE_CODE_WINDOW + (uintptr_t)(intptr_t)offset;
    /* A byte may follow the offset, as in pinsrq. A comparison with 0 is not changed by a hook. */
    return slot % sizeof slot == sizeof slot - 1 && at[0] != 0x83 ? slot + 1 : slot;
}

/* Which of 16 bytes could be the part of a number from `least` to `most` that starts at a bit. */
typedef unsigned char machine_bytes __attribute__((vector_size(16), aligned(1), may_alias));
typedef char machine_marks __attribute__((vector_size(16)));
static inline machine_marks machine_bytes_between(const unsigned char *at, intptr_t least,
                                                  intptr_t most, int bit)
{
    intptr_t span = (most >> bit) - (least >> bit);
    machine_bytes above = *(const machine_bytes *)at - (unsigned char)(least >> bit);
    return (machine_marks)(above <= (unsigned char)(span < 255 ? span : 255));
}

/* A bit for each of the next MACHINE_CODE_STRIDE steps that could use a slot in that range. */
enum { MACHINE_CODE_STRIDE = 64 };
static inline uint64_t machine_possible_uses(const unsigned char *at, uintptr_t low, uintptr_t high)
{
    intptr_t least = (intptr_t)(low - (uintptr_t)at) - MACHINE_CODE_STRIDE - MACHINE_CODE_WINDOW;
    intptr_t most = (intptr_t)(high - (uintptr_t)at);
    uint64_t steps = 0;
    for (int i = 0; i < MACHINE_CODE_STRIDE; i += 16) {
        machine_bytes first = *(const machine_bytes *)(at + i);
        machine_bytes second = *(const machine_bytes *)(at + i + 1);
        machine_marks marks = (machine_marks)((second & 0xc7) == 0x05) &
                              machine_bytes_between(at + i + 4, least, most, 16) &
                              machine_bytes_between(at + i + 5, least, most, 24);
        marks |= (machine_marks)(((first & 0xfe) == 0x48) & ((second & 0xf8) == 0xb8));
        steps |= (uint64_t)(unsigned)__builtin_ia32_pmovmskb128(marks) << i;
    }
    return steps;
}

/*
 * Whether the code is a PLT's way into the loader for the slot of that number. It pushes the number
 * and jumps. With mold it pushes r11, which holds the number, and then a word of the table.
 */
enum { MACHINE_LAZY_ENTRY_BYTES = 10 };
static inline bool machine_is_lazy_entry(const unsigned char *code, uint32_t number)
{
    code = machine_past_landing_pad(code);
    if (code[0] == 0x68)
        return memcmp(code + 1, &number, sizeof number) == 0 &&
               (code[5] == 0xe9 || code[5] == 0xf2);
    return memcmp(code, "\x41\x53\xff\x35", 4) == 0;
}

#endif
