#include "target/hooks/dynamic.h"

#include "machine_imports.h"

enum { VERSION_HIDDEN = 0x8000, OLDEST_VERSION = 2 };

uintptr_t dynamic_value(const struct library *library, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = library->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* glibc relocates some of these entries in place, and musl none. */
const void *dynamic_address(const struct library *library, ElfW(Sxword) tag)
{
    uintptr_t value = dynamic_value(library, tag);
    bool relocated = !value || (value >= library->start && value < library->end);
    return (const void *)(relocated ? value : value + library->bias);
}

struct dynamic_tables dynamic_tables_of(const struct library *library)
{
    return (struct dynamic_tables){
        .symbols = dynamic_address(library, DT_SYMTAB),
        .strings = dynamic_address(library, DT_STRTAB),
        .gnu_hash = dynamic_address(library, DT_GNU_HASH),
        .sysv_hash = dynamic_address(library, DT_HASH),
        .versions = dynamic_address(library, DT_VERSYM),
        .needed_versions = dynamic_address(library, DT_VERNEED),
        .defined_versions = dynamic_address(library, DT_VERDEF),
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
    if (!search->version ? (index & (VERSION_HIDDEN - 1)) <= OLDEST_VERSION
        : version        ? strcmp(version, search->version) == 0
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

const ElfW(Sym) *
    dynamic_find(const struct dynamic_tables *tables, const char *name, const char *version)
{
    struct search search = {.tables = tables, .name = name, .version = version};
    if (tables->gnu_hash)
        search_gnu_hash(&search, tables->gnu_hash);
    else if (tables->sysv_hash)
        search_sysv_hash(&search, tables->sysv_hash);
    return search.found ? search.found : search.default_version;
}

bool library_defines(const struct library *library, const char *name)
{
    struct dynamic_tables tables = dynamic_tables_of(library);
    return dynamic_find(&tables, name, NULL);
}

struct slot_cursor slots_of(const struct library *library)
{
    struct slot_cursor cursor = {
        .next = {dynamic_address(library, DT_JMPREL), dynamic_address(library, DT_RELA)},
        .tables = dynamic_tables_of(library),
        .bias = library->bias,
        .has_relro = library->read_only_end,
    };
    /* musl also loads tables without addends, which no linker makes unless it is told to. */
    if (dynamic_value(library, DT_PLTREL) != DT_RELA)
        cursor.next[0] = NULL;
    cursor.first_call = cursor.next[0];
    if (cursor.next[0])
        cursor.end[0] = cursor.next[0] + dynamic_value(library, DT_PLTRELSZ) / sizeof(ElfW(Rela));
    if (cursor.next[1]) {
        cursor.end[1] = cursor.next[1] + dynamic_value(library, DT_RELASZ) / sizeof(ElfW(Rela));
        cursor.next[1] += dynamic_value(library, DT_RELACOUNT);
    }
    return cursor;
}

static bool is_slot(const ElfW(Rela) * entry, const ElfW(Sym) * symbol, bool with_data)
{
    uint32_t type = ELF64_R_TYPE(entry->r_info);
    bool may_be_variable = with_data && entry->r_offset % sizeof(void *) == 0;
    if (type == MACHINE_COPY_SLOT)
        return may_be_variable && symbol->st_size == sizeof(void *);
    if (entry->r_addend && (type != MACHINE_CALL_SLOT || MACHINE_CALL_SLOTS_ADD))
        return false;
    if (type != MACHINE_CALL_SLOT && type != MACHINE_ADDRESS_SLOT &&
        !(type == MACHINE_DATA_SLOT && may_be_variable))
        return false;
    unsigned kind = ELF64_ST_TYPE(symbol->st_info);
    return kind == STT_FUNC || kind == STT_GNU_IFUNC || kind == STT_NOTYPE;
}

/* A table that stays writable shares a page with variables, which the program may close. */
static bool can_read_slot(struct slot_cursor *cursor, const ElfW(Rela) * entry)
{
    uintptr_t page = (cursor->bias + entry->r_offset) & -libraries.page_size;
    if (page != cursor->readable_page && system_can_read(page))
        cursor->readable_page = page;
    cursor->has_skipped |= page != cursor->readable_page;
    return page == cursor->readable_page;
}

bool slots_next(struct slot_cursor *cursor, struct slot *slot)
{
    for (int table = 0; table < 2; table++) {
        while (cursor->next[table] < cursor->end[table]) {
            const ElfW(Rela) *entry = cursor->next[table]++;
            const ElfW(Sym) *symbol = &cursor->tables.symbols[ELF64_R_SYM(entry->r_info)];
            uint32_t type = ELF64_R_TYPE(entry->r_info);
            bool may_be_closed =
                type == MACHINE_CALL_SLOT || (type == MACHINE_ADDRESS_SLOT && !cursor->has_relro);
            if (!is_slot(entry, symbol, cursor->with_data) ||
                (may_be_closed && !can_read_slot(cursor, entry)))
                continue;
            *slot = (struct slot){
                (void **)(cursor->bias + entry->r_offset),
                symbol,
                type == MACHINE_COPY_SLOT ? NULL : cursor->tables.strings + symbol->st_name,
                type == MACHINE_CALL_SLOT,
                type == MACHINE_DATA_SLOT || type == MACHINE_COPY_SLOT,
                table ? 0 : (uint32_t)(entry - cursor->first_call)};
            return true;
        }
    }
    return false;
}

uint64_t slots_checksum(const struct library *library)
{
    uint64_t sum = 0;
    struct slot_cursor cursor = slots_of(library);
    for (const ElfW(Rela) *entry = cursor.next[0]; entry < cursor.end[0]; entry++)
        if (ELF64_R_TYPE(entry->r_info) == MACHINE_CALL_SLOT && can_read_slot(&cursor, entry))
            sum = sum * 31 + *(const volatile uint64_t *)(library->bias + entry->r_offset);
    return sum;
}
