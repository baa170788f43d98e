/* The modules of this process, and their tables of imports. */
#ifndef PERCH_TARGET_HOOKS_LIBRARY_H
#define PERCH_TARGET_HOOKS_LIBRARY_H

#include "target/common/tool.h"
#include "wire/trace.h"

#include <link.h>

#pragma GCC visibility push(hidden)

struct library {
    uintptr_t bias, start, end;
    uintptr_t code_start, code_end; /* there may be holes between the segments */
    uintptr_t read_only_start, read_only_end;
    const ElfW(Phdr) * segments;
    size_t segment_count;
    const ElfW(Dyn) * dynamic;
    bool is_program, is_perch_tool;
    bool marked;
    char path[1024];
};

struct libraries {
    struct library *items;
    size_t count, capacity;
    bool (*mark)(const struct library *library);
};

/* A snapshot. A module's memory may be read only in `mark`, which may be NULL, or while pinned. */
bool libraries_list(struct libraries *libraries, bool (*mark)(const struct library *library));
const struct library *libraries_at(const struct libraries *libraries, const void *address);

/* Changes whenever a module is loaded. */
uint64_t libraries_generation(void);

void library_describe(struct library *library, const struct dl_phdr_info *info);
const char *library_name(const struct library *library);

/* Waits until the module is fully loaded, and keeps it so until dlclose. NULL if it has gone. */
void *library_pin(const struct library *library);

struct slot {
    void **address;
    const ElfW(Sym) * symbol;
    const char *name;
    bool is_call; /* a PLT's; any other may also be read for the function's address */
    uint32_t symbol_index;
};

struct slot_cursor {
    const ElfW(Rela) * next[2], *end[2];
    const ElfW(Sym) * symbols;
    const char *strings;
    const uint16_t *versions;
    const ElfW(Verneed) * needs;
    uintptr_t bias;
};

struct slot_cursor slots_of(const struct library *library);
bool slots_next(struct slot_cursor *cursor, struct slot *slot);

/* The version that the import asks for, or NULL. */
const char *slot_version(const struct slot_cursor *cursor, const struct slot *slot);

/* Replaces `expected`, even in a read-only table. */
bool slot_write(const struct library *library, void **address, void *expected, void *value);

/*
 * The first definition in the global scope. In a program that is not PIE, dlsym gives the program's
 * own PLT entry for a function whose address it takes; a hook that called that would call itself.
 */
void *libraries_find_global(const struct libraries *libraries, const char *name,
                            const char *version);

/* dlsym, or dlvsym where there is one. */
void *library_find(void *handle, const char *name, const char *version);

#pragma GCC visibility pop

#endif
