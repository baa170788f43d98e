#include "target/hooks/dynamic.h"

#include "machine_imports.h"
#include "wire/libc_marks.h"

static struct dynamic_section section_of(const struct library *library)
{
    return (struct dynamic_section){library->dynamic, library->bias, library->start, library->end};
}

uintptr_t dynamic_value(const struct library *library, ElfW(Sxword) tag)
{
    return dynamic_entry(library->dynamic, tag);
}

const void *dynamic_address(const struct library *library, ElfW(Sxword) tag)
{
    return dynamic_pointer(section_of(library), tag);
}

struct dynamic_tables dynamic_tables_of(const struct library *library)
{
    return dynamic_tables_in(section_of(library));
}

bool library_defines(const struct library *library, const char *name)
{
    struct dynamic_tables tables = dynamic_tables_of(library);
    return dynamic_find(&tables, name, NULL);
}

bool library_has_soname(const struct library *library, const char *name)
{
    uintptr_t soname = dynamic_value(library, DT_SONAME);
    return soname && strcmp((const char *)dynamic_address(library, DT_STRTAB) + soname, name) == 0;
}

bool library_is_glibc(const struct library *library)
{
    return library_has_soname(library, GLIBC_SONAME) && library_defines(library, GLIBC_MARK);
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
