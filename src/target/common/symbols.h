/* Looks a symbol up in a loaded module's own tables, without the loader. */
#ifndef PERCH_TARGET_COMMON_SYMBOLS_H
#define PERCH_TARGET_COMMON_SYMBOLS_H

#include <link.h>

#pragma GCC visibility push(hidden)

struct dynamic_section {
    const ElfW(Dyn) * entries;
    uintptr_t bias, start, end; /* of the module; the last two are 0 if unknown */
};

struct dynamic_tables {
    const ElfW(Sym) * symbols;
    const char *strings;
    const uint32_t *gnu_hash, *sysv_hash;
    const uint16_t *versions;
    const ElfW(Verneed) * needed_versions;
    const ElfW(Verdef) * defined_versions;
};

/* 0 or NULL if there is no such entry. */
uintptr_t dynamic_entry(const ElfW(Dyn) * dynamic, ElfW(Sxword) tag);
const void *dynamic_pointer(struct dynamic_section section, ElfW(Sxword) tag);

struct dynamic_tables dynamic_tables_in(struct dynamic_section section);

/* The name of the version that a symbol asks for or has, or NULL. */
const char *dynamic_version(const struct dynamic_tables *tables, const ElfW(Sym) * symbol);

/* The definition that glibc's loader would accept for a call. `version` may be NULL. */
const ElfW(Sym) *
    dynamic_find(const struct dynamic_tables *tables, const char *name, const char *version);

/* The one that dlsym would take. */
const ElfW(Sym) * dynamic_find_default(const struct dynamic_tables *tables, const char *name);

#pragma GCC visibility pop

#endif
