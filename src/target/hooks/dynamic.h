/* A module's dynamic section: its import slots, and the symbols that it defines. */
#ifndef PERCH_TARGET_HOOKS_DYNAMIC_H
#define PERCH_TARGET_HOOKS_DYNAMIC_H

#include "target/hooks/library.h"

#pragma GCC visibility push(hidden)

uintptr_t dynamic_value(const struct library *library, ElfW(Sxword) tag);
const void *dynamic_address(const struct library *library, ElfW(Sxword) tag);
struct dynamic_tables dynamic_tables_of(const struct library *library);
bool library_defines(const struct library *library, const char *name);
bool library_has_soname(const struct library *library, const char *name);
bool library_is_glibc(const struct library *library);

struct slot {
    void **address;
    const ElfW(Sym) * symbol;
    const char *name; /* NULL for the program's copy of a library's variable, such as xmlFree */
    bool is_call;     /* a PLT's; any other may also be read for the function's address */
    bool is_data;     /* a variable, which started with that address and may since hold anything */
    uint32_t number;  /* a call slot's place in the table of those */
};

struct slot_cursor {
    const ElfW(Rela) * next[2], *end[2], *first_call;
    struct dynamic_tables tables;
    uintptr_t bias, readable_page;
    bool with_data, has_relro;
    bool has_skipped; /* a slot in a page that cannot be read */
};

struct slot_cursor slots_of(const struct library *library);
bool slots_next(struct slot_cursor *cursor, struct slot *slot);

/* Of the call slots. */
uint64_t slots_checksum(const struct library *library);

#pragma GCC visibility pop

#endif
