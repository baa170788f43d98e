#include "target/common/symbols.h"

#include <stdbool.h>
#include <string.h>

enum { VERSION_HIDDEN = 0x8000, OLDEST_VERSION = 2 };

uintptr_t dynamic_entry(const ElfW(Dyn) * dynamic, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* Without an extent, the nearer reading wins: a module is small beside how far it is moved. */
static bool is_in_module(struct dynamic_section section, uintptr_t value)
{
    if (section.end)
        return value >= section.start && value < section.end;
    uintptr_t distance = value - (uintptr_t)section.entries;
    return __builtin_labs((long)distance) <= __builtin_labs((long)(distance + section.bias));
}

/* glibc relocates some of these entries in place, and musl none. */
const void *dynamic_pointer(struct dynamic_section section, ElfW(Sxword) tag)
{
    uintptr_t value = dynamic_entry(section.entries, tag);
    bool relocated = !value || is_in_module(section, value);
    return (const void *)(relocated ? value : value + section.bias);
}

struct dynamic_tables dynamic_tables_in(struct dynamic_section section)
{
    return (struct dynamic_tables){
        .symbols = dynamic_pointer(section, DT_SYMTAB),
        .strings = dynamic_pointer(section, DT_STRTAB),
        .gnu_hash = dynamic_pointer(section, DT_GNU_HASH),
        .sysv_hash = dynamic_pointer(section, DT_HASH),
        .versions = dynamic_pointer(section, DT_VERSYM),
        .needed_versions = dynamic_pointer(section, DT_VERNEED),
        .defined_versions = dynamic_pointer(section, DT_VERDEF),
    };
}

static const void *step(const void *entry, uint32_t offset)
{
    return offset ? (const char *)entry + offset : NULL;
}

static uint16_t version_index(const struct dynamic_tables *tables, const ElfW(Sym) * symbol)
{
    return tables->versions ? tables->versions[symbol - tables->symbols] : 0;
}

const char *dynamic_version(const struct dynamic_tables *tables, const ElfW(Sym) * symbol)
{
    unsigned index = version_index(tables, symbol) & (VERSION_HIDDEN - 1);
    if (index < OLDEST_VERSION)
        return NULL;
    for (const ElfW(Verdef) *own = tables->defined_versions; own; own = step(own, own->vd_next))
        if (own->vd_ndx == index)
            return tables->strings + ((const ElfW(Verdaux) *)step(own, own->vd_aux))->vda_name;
    for (const ElfW(Verneed) *need = tables->needed_versions; need;
         need = step(need, need->vn_next))
        for (const ElfW(Vernaux) *one = step(need, need->vn_aux); one;
             one = step(one, one->vna_next))
            if ((one->vna_other & (VERSION_HIDDEN - 1)) == index)
                return tables->strings + one->vna_name;
    return NULL;
}

struct search {
    const struct dynamic_tables *tables;
    const char *name, *version;
    bool wants_default;
    const ElfW(Sym) * found, *default_version;
};

/*
 * A definition without a version suits any request. A request without one takes the oldest
 * version, which is what it was linked against, or else the default.
 */
static void consider(struct search *search, uint32_t number)
{
    const ElfW(Sym) *symbol = &search->tables->symbols[number];
    unsigned visibility = ELF64_ST_VISIBILITY(symbol->st_other);
    if (symbol->st_shndx == SHN_UNDEF || !symbol->st_value ||
        ELF64_ST_BIND(symbol->st_info) == STB_LOCAL || visibility == STV_HIDDEN ||
        visibility == STV_INTERNAL ||
        strcmp(search->tables->strings + symbol->st_name, search->name) != 0)
        return;
    unsigned index = version_index(search->tables, symbol);
    const char *version = dynamic_version(search->tables, symbol);
    if (search->wants_default ? !(index & VERSION_HIDDEN)
        : !search->version    ? (index & (VERSION_HIDDEN - 1)) <= OLDEST_VERSION
        : version             ? strcmp(version, search->version) == 0
                              : !(index & VERSION_HIDDEN))
        search->found = symbol;
    else if (!search->version && !(index & VERSION_HIDDEN))
        search->default_version = symbol;
}

static void search_gnu_hash(struct search *search, const uint32_t *table)
{
    uint32_t hash = 5381, bucket_count = table[0], first_hashed = table[1];
    for (const char *c = search->name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;
    const uint32_t *buckets = table + 4 + 2 * (size_t)table[2], *hashes = buckets + bucket_count;
    uint32_t number = bucket_count ? buckets[hash % bucket_count] : 0;
    for (bool last = !number; !last && !search->found; number++) {
        last = hashes[number - first_hashed] & 1;
        if ((hashes[number - first_hashed] | 1) == (hash | 1))
            consider(search, number);
    }
}

static void search_sysv_hash(struct search *search, const uint32_t *table)
{
    uint32_t hash = 0, bucket_count = table[0];
    for (const char *c = search->name; *c; c++) {
        hash = (hash << 4) + (unsigned char)*c;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    const uint32_t *buckets = table + 2, *chain = buckets + bucket_count;
    for (uint32_t number = bucket_count ? buckets[hash % bucket_count] : 0;
         number && !search->found; number = chain[number])
        consider(search, number);
}

static const ElfW(Sym) * find(struct search search)
{
    if (search.tables->gnu_hash)
        search_gnu_hash(&search, search.tables->gnu_hash);
    else if (search.tables->sysv_hash)
        search_sysv_hash(&search, search.tables->sysv_hash);
    return search.found ? search.found : search.default_version;
}

const ElfW(Sym) *
    dynamic_find(const struct dynamic_tables *tables, const char *name, const char *version)
{
    return find((struct search){.tables = tables, .name = name, .version = version});
}

const ElfW(Sym) * dynamic_find_default(const struct dynamic_tables *tables, const char *name)
{
    return find((struct search){.tables = tables, .name = name, .wants_default = true});
}
