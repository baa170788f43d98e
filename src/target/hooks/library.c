#include "target/hooks/library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>

/* musl has none. */
#pragma weak dlvsym

/* A note in each bundled tool, by which the others know not to hook it or its hooks. */
static const struct {
    ElfW(Nhdr) header;
    char name[8];
} own_note __attribute__((used, section(".note.perch"), aligned(4))) = {{6, 0, 1}, "perch"};

static void take_segment(struct library *library, const ElfW(Phdr) * segment)
{
    uintptr_t start = library->bias + segment->p_vaddr, end = start + segment->p_memsz;
    if (segment->p_type == PT_LOAD) {
        library->start = library->end ? library->start : start;
        library->end = end;
    }
    if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
        library->code_start = library->code_end ? library->code_start : start;
        library->code_end = end;
    }
    if (segment->p_type == PT_DYNAMIC)
        library->dynamic = (const ElfW(Dyn) *)start;
    if (segment->p_type == PT_GNU_RELRO) {
        uintptr_t page_mask = ~(getauxval(AT_PAGESZ) - 1);
        library->read_only_start = start & page_mask;
        library->read_only_end = end & page_mask;
    }
    if (segment->p_type == PT_NOTE)
        library->is_perch_tool |=
            memmem((void *)start, end - start, &own_note, sizeof own_note) != NULL;
}

void library_describe(struct library *library, const struct dl_phdr_info *info)
{
    memset(library, 0, offsetof(struct library, path) + 1);
    library->bias = info->dlpi_addr;
    library->segments = info->dlpi_phdr;
    library->segment_count = info->dlpi_phnum;
    for (size_t i = 0; i < info->dlpi_phnum; i++)
        take_segment(library, &info->dlpi_phdr[i]);
    strncat(library->path, info->dlpi_name ? info->dlpi_name : "", sizeof library->path - 1);
}

/* Allocates nothing: an allocator that unwinds takes these locks in the other order. */
static int add_library(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct libraries *libraries = context;
    if (libraries->count < libraries->capacity) {
        struct library *library = &libraries->items[libraries->count];
        library_describe(library, info);
        library->is_program = libraries->count == 0;
        library->marked = libraries->mark && libraries->mark(library);
    }
    libraries->count++;
    return 0;
}

bool libraries_list(struct libraries *libraries, bool (*mark)(const struct library *library))
{
    *libraries = (struct libraries){.count = 32, .mark = mark};
    while (libraries->count > libraries->capacity) {
        free(libraries->items);
        libraries->capacity = libraries->count + 8;
        libraries->count = 0;
        libraries->items = malloc(libraries->capacity * sizeof *libraries->items);
        if (!libraries->items)
            return false;
        dl_iterate_phdr(add_library, libraries);
    }
    return true;
}

const struct library *libraries_at(const struct libraries *libraries, const void *address)
{
    for (size_t i = 0; i < libraries->count; i++)
        if ((uintptr_t)address >= libraries->items[i].start &&
            (uintptr_t)address < libraries->items[i].end)
            return &libraries->items[i];
    return NULL;
}

static int read_generation(struct dl_phdr_info *info, size_t size, void *generation)
{
    (void)size;
    *(uint64_t *)generation = info->dlpi_adds + 1;
    return 1;
}

uint64_t libraries_generation(void)
{
    uint64_t generation = 0;
    dl_iterate_phdr(read_generation, &generation);
    return generation;
}

const char *library_name(const struct library *library)
{
    const char *path = library->is_program ? (const char *)getauxval(AT_EXECFN) : library->path;
    const char *slash = path ? strrchr(path, '/') : NULL;
    const char *name = slash ? slash + 1 : path ? path : "";
    return strncmp(name, "ld-musl-", strlen("ld-musl-")) == 0 ? "libc.so" : name;
}

void *library_pin(const struct library *library)
{
    void *handle = dlopen(library->is_program ? NULL : library->path, RTLD_LAZY | RTLD_NOLOAD);
    struct link_map *map = NULL;
    if (!handle || (dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 && map->l_ld == library->dynamic))
        return handle;
    dlclose(handle);
    return NULL;
}

static uintptr_t dynamic_value(const struct library *library, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = library->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* glibc relocates some of these entries in place, and musl none. */
static const void *dynamic_address(const struct library *library, ElfW(Sxword) tag)
{
    uintptr_t value = dynamic_value(library, tag);
    return (const void *)(value && value < library->start ? value + library->bias : value);
}

struct slot_cursor slots_of(const struct library *library)
{
    struct slot_cursor cursor = {
        .next = {dynamic_address(library, DT_JMPREL), dynamic_address(library, DT_RELA)},
        .symbols = dynamic_address(library, DT_SYMTAB),
        .strings = dynamic_address(library, DT_STRTAB),
        .versions = dynamic_address(library, DT_VERSYM),
        .needs = dynamic_address(library, DT_VERNEED),
        .bias = library->bias,
    };
    if (cursor.next[0])
        cursor.end[0] = cursor.next[0] + dynamic_value(library, DT_PLTRELSZ) / sizeof(ElfW(Rela));
    if (cursor.next[1]) {
        cursor.end[1] = cursor.next[1] + dynamic_value(library, DT_RELASZ) / sizeof(ElfW(Rela));
        cursor.next[1] += dynamic_value(library, DT_RELACOUNT);
    }
    return cursor;
}

bool slots_next(struct slot_cursor *cursor, struct slot *slot)
{
    for (int table = 0; table < 2; table++) {
        while (cursor->next[table] < cursor->end[table]) {
            const ElfW(Rela) *entry = cursor->next[table]++;
            uint32_t type = ELF64_R_TYPE(entry->r_info), index = ELF64_R_SYM(entry->r_info);
            if ((type != MACHINE_CALL_SLOT && type != MACHINE_ADDRESS_SLOT) || entry->r_addend)
                continue;
            const ElfW(Sym) *symbol = &cursor->symbols[index];
            unsigned kind = ELF64_ST_TYPE(symbol->st_info);
            if (kind != STT_FUNC && kind != STT_GNU_IFUNC && kind != STT_NOTYPE)
                continue;
            *slot =
                (struct slot){(void **)(cursor->bias + entry->r_offset), symbol,
                              cursor->strings + symbol->st_name, type == MACHINE_CALL_SLOT, index};
            return true;
        }
    }
    return false;
}

static const void *step(const void *entry, uint32_t offset)
{
    return offset ? (const char *)entry + offset : NULL;
}

const char *slot_version(const struct slot_cursor *cursor, const struct slot *slot)
{
    if (!cursor->versions)
        return NULL;
    for (const ElfW(Verneed) *need = cursor->needs; need; need = step(need, need->vn_next))
        for (const ElfW(Vernaux) *one = step(need, need->vn_aux); one;
             one = step(one, one->vna_next))
            if (one->vna_other == (cursor->versions[slot->symbol_index] & 0x7fff))
                return cursor->strings + one->vna_name;
    return NULL;
}

bool slot_write(const struct library *library, void **address, void *expected, void *value)
{
    uintptr_t size = getauxval(AT_PAGESZ), page = (uintptr_t)address & ~(size - 1);
    bool read_only = page >= library->read_only_start && page < library->read_only_end;
    if (read_only && mprotect((void *)page, size, PROT_READ | PROT_WRITE) != 0)
        return false;
    bool written = __atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_SEQ_CST,
                                               __ATOMIC_SEQ_CST);
    if (read_only)
        mprotect((void *)page, size, PROT_READ);
    return written;
}

void *library_find(void *handle, const char *name, const char *version)
{
    return version && dlvsym ? dlvsym(handle, name, version) : dlsym(handle, name);
}

static bool is_plt_entry(const struct library *program, const void *address)
{
    struct slot slot;
    for (struct slot_cursor cursor = slots_of(program); slots_next(&cursor, &slot);)
        if (slot.symbol->st_shndx == SHN_UNDEF &&
            program->bias + slot.symbol->st_value == (uintptr_t)address)
            return true;
    return false;
}

void *libraries_find_global(const struct libraries *libraries, const char *name,
                            const char *version)
{
    void *found = library_find(RTLD_DEFAULT, name, version);
    if (!libraries->items || libraries_at(libraries, found) != libraries->items ||
        !is_plt_entry(libraries->items, found))
        return found;
    for (size_t i = 1; i < libraries->count; i++) {
        const struct library *library = &libraries->items[i];
        void *handle = library->start == getauxval(AT_SYSINFO_EHDR) ? NULL : library_pin(library);
        if (!handle)
            continue;
        found = library_find(handle, name, version);
        dlclose(handle);
        if (libraries_at(libraries, found) == library)
            return found;
    }
    return NULL;
}
