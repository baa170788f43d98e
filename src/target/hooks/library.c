#include "target/hooks/library.h"

#include "target/hooks/dynamic.h"
#include "target/hooks/loader_lock.h"
#include "wire/libc_marks.h"

#include <sys/auxv.h>

enum { FIRST_CAPACITY = 128 };

struct libraries libraries;

/* The room for the next list. A new mapping at each tick could land in a gap that the program has
 * left, and means to fill again. */
static struct libraries spare;

static __typeof__(&dl_iterate_phdr) libc_iterate;
static const char *program_path;
static uint64_t latest_serial;
static uintptr_t readable_page; /* the last that was asked about, during this hold */

/* A note in each bundled tool, by which the others know not to hook it or its hooks. */
static const struct {
    ElfW(Nhdr) header;
    char name[8];
} own_note __attribute__((used, section(".note.perch"), aligned(4))) = {{6, 0, 1}, "perch"};

static bool has_own_note(uintptr_t start, uintptr_t end)
{
    for (; start + sizeof own_note <= end; start += 4)
        if (memcmp((const void *)start, &own_note, sizeof own_note) == 0)
            return true;
    return false;
}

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
        library->read_only_start = start & -libraries.page_size;
        library->read_only_end = end & -libraries.page_size;
    }
}

static struct library describe(const struct dl_phdr_info *info)
{
    struct library library = {.bias = info->dlpi_addr,
                              .segments = info->dlpi_phdr,
                              .segment_count = info->dlpi_phnum,
                              .path = info->dlpi_name};
    for (size_t i = 0; i < info->dlpi_phnum; i++)
        take_segment(&library, &info->dlpi_phdr[i]);
    /* Editing tools leave note segments behind that are no longer mapped, but never in ours. */
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        uintptr_t start = library.bias + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_NOTE && start >= library.start &&
            end <= library.start + libraries.page_size)
            library.is_perch_tool |= has_own_note(start, end);
    }
    return library;
}

static bool defines_loaders_names(const struct library *library)
{
    return library_defines(library, GLIBC_LOADER_MARK) ||
           library_defines(library, MUSL_LOADER_MARK);
}

struct update {
    struct libraries fresh;
    size_t next_known, filters;
    bool look_at_slots, needed, out_of_memory;
};

static bool make_room(struct libraries *list)
{
    if (list->count < list->capacity)
        return true;
    size_t capacity = libraries.capacity > list->capacity ? libraries.capacity : 2 * list->capacity;
    capacity = capacity ? capacity : FIRST_CAPACITY;
    struct library *items = system_map(NULL, capacity * sizeof *items);
    if (!items)
        return false;
    if (list->items)
        memcpy(items, list->items, list->count * sizeof *items);
    system_unmap(list->items, list->capacity * sizeof *items);
    list->items = items;
    list->capacity = capacity;
    return true;
}

/* Modules mostly keep their order, so the search goes on from the last one that was found. */
static void carry_over(struct update *update, struct library *library)
{
    for (size_t step = 0; step < libraries.count; step++) {
        size_t i = (update->next_known + step) % libraries.count;
        const struct library *known = &libraries.items[i];
        if (known->segments != library->segments || known->dynamic != library->dynamic)
            continue;
        library->serial = known->serial;
        library->is_late = known->is_late;
        library->is_new = known->is_new;
        library->visited = known->visited;
        library->watched = known->watched;
        library->has_guesses = known->has_guesses;
        library->scope_check = known->scope_check;
        library->has_bare_loader = known->has_bare_loader;
        library->slot_check = known->slot_check;
        /* musl binds slots at a dlopen, which a visit may have seen before the list had the
         * definer. */
        bool may_have_definer = !loader_is_glibc() && update->fresh.loads != libraries.loads;
        library->changed =
            known->watched && (may_have_definer || (update->look_at_slots &&
                                                    slots_checksum(library) != known->slot_check));
        update->next_known = i + 1;
        return;
    }
}

/* For each of these, the loader may move another module down its list. */
static size_t count_filters(const struct library *library)
{
    size_t count = 0;
    for (const ElfW(Dyn) *entry = library->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        count += entry->d_tag == DT_FILTER || entry->d_tag == DT_AUXILIARY;
    return count;
}

static int take_library(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct update *update = context;
    struct libraries *fresh = &update->fresh;
    if (!fresh->count) {
        fresh->loads = info->dlpi_adds;
        fresh->unloads = info->dlpi_subs;
        update->needed = update->look_at_slots || !libraries.count ||
                         fresh->loads != libraries.loads || fresh->unloads != libraries.unloads;
    }
    if (!update->needed || (update->out_of_memory = !make_room(fresh)))
        return 1;
    struct library *library = &fresh->items[fresh->count];
    *library = describe(info);
    library->is_program = fresh->count++ == 0;
    library->serial = ++latest_serial;
    library->is_late = library->is_new = libraries.count;
    if (!libraries.loader && defines_loaders_names(library))
        libraries.loader = library->start;
    carry_over(update, library);
    if (fresh->loads != libraries.loads)
        update->filters += count_filters(library);
    return 0;
}

/* A new namespace makes glibc's count of unloads fall. musl counts calls of dlopen as loads. */
static bool may_have_unloaded(const struct libraries *fresh)
{
    return fresh->unloads != libraries.unloads ||
           (loader_is_glibc() && fresh->loads - libraries.loads != fresh->count - libraries.count);
}

/*
 * One that was closed and opened again may look the same. It is among the last, like any new one,
 * and after this tool, which is never closed.
 */
static void doubt_latest(struct libraries *fresh, size_t filters)
{
    uint64_t doubts = may_have_unloaded(fresh) ? fresh->loads - libraries.loads + filters : 0;
    for (size_t i = fresh->count; i && doubts; i--, doubts--) {
        if (library_spans(&fresh->items[i - 1], &libraries))
            return;
        fresh->items[i - 1].visited = fresh->items[i - 1].has_bare_loader = false;
        fresh->items[i - 1].is_late = true;
        fresh->items[i - 1].serial = ++latest_serial;
    }
}

bool libraries_update(bool look_at_slots)
{
    struct update update = {.fresh = {.items = spare.items, .capacity = spare.capacity},
                            .look_at_slots = look_at_slots};
    tool_host->hold_forks();
    libc_iterate(take_library, &update);
    tool_host->allow_forks();
    if (!update.needed || update.out_of_memory) {
        spare = update.fresh;
        return !update.out_of_memory;
    }
    doubt_latest(&update.fresh, update.filters);
    spare = libraries;
    libraries.items = update.fresh.items;
    libraries.count = update.fresh.count;
    libraries.capacity = update.fresh.capacity;
    libraries.loads = update.fresh.loads;
    libraries.unloads = update.fresh.unloads;
    return true;
}

void libraries_open(void)
{
    __typeof__(&getauxval) auxiliary = LIBC(getauxval);
    libraries = (struct libraries){.page_size = auxiliary(AT_PAGESZ),
                                   .vdso = auxiliary(AT_SYSINFO_EHDR),
                                   .loader = auxiliary(AT_BASE)};
    spare = (struct libraries){0};
    program_path = (const char *)auxiliary(AT_EXECFN);
    libc_iterate = LIBC(dl_iterate_phdr);
    loader_lock_open();
}

void libraries_close(void)
{
    system_unmap(libraries.items, libraries.capacity * sizeof *libraries.items);
    system_unmap(spare.items, spare.capacity * sizeof *spare.items);
    libraries.items = spare.items = NULL;
    spare.capacity = 0;
    libraries.count = libraries.capacity = 0;
}

/*
 * This reads glibc's list itself. dl_iterate_phdr takes a second lock, whose holder may be waiting
 * for the one that we have. The order is mostly ours, but a filter moves a module.
 */
static void find_present(const struct link_map *map)
{
    for (size_t i = 0; i < libraries.count; i++) {
        libraries.items[i].present = !map;
        libraries.items[i].name = NULL;
    }
    size_t unknown = 0;
    for (size_t next = 0; map; map = map->l_next) {
        unknown++;
        for (size_t step = 0; step < libraries.count; step++) {
            size_t i = (next + step) % libraries.count;
            struct library *library = &libraries.items[i];
            if (library->dynamic != map->l_ld || library->bias != map->l_addr)
                continue;
            library->present = true;
            library->map = map;
            library->path = map->l_name;
            next = i + 1;
            unknown--;
            break;
        }
    }
    libraries.lacks_some = unknown;
}

struct held_work {
    void (*work)(void *argument);
    void *argument;
};

static void run_held(const struct link_map *first, void *context)
{
    const struct held_work *held = context;
    /* With musl, nothing else keeps two tools apart. */
    while (atomic_exchange(&tool_host->hook_registry->lock, 1))
        system_nap();
    find_present(first);
    readable_page = 0;
    held->work(held->argument);
    tool_host->hook_registry->lock = 0;
}

void libraries_hold(void (*work)(void *argument), void *argument)
{
    loader_lock_run(run_held, &(struct held_work){work, argument});
}

/* The kernel leaves the gaps in the program and the loader free, and libraries can land there. */
static bool holds(const struct library *library, const void *address)
{
    if (!library_spans(library, address) || !library->present)
        return false;
    bool is_held = !library->is_program && !library_is_loader(library);
    for (size_t i = 0; !is_held && i < library->segment_count; i++) {
        const ElfW(Phdr) *segment = &library->segments[i];
        is_held = segment->p_type == PT_LOAD &&
                  (uintptr_t)address - library->bias - segment->p_vaddr < segment->p_memsz;
    }
    return is_held;
}

struct library *libraries_at(const void *address)
{
    static size_t latest;
    if (latest < libraries.count && holds(&libraries.items[latest], address))
        return &libraries.items[latest];
    for (size_t i = 0; i < libraries.count; i++)
        if (holds(&libraries.items[i], address))
            return &libraries.items[latest = i];
    return NULL;
}

const struct library *libraries_find(bool (*is_it)(const struct library *library))
{
    for (size_t i = 0; i < libraries.count; i++)
        if (libraries.items[i].present && is_it(&libraries.items[i]))
            return &libraries.items[i];
    return NULL;
}

bool library_code_is_readable(const void *code, size_t size)
{
    enum { SMALLEST_PAGE = 4096 };
    for (uintptr_t page = (uintptr_t)code & -SMALLEST_PAGE; page < (uintptr_t)code + size;
         page += SMALLEST_PAGE) {
        if (page != readable_page && !system_can_read(page))
            return false;
        readable_page = page;
    }
    return true;
}

const char *library_name(const struct library *library)
{
    if (library->name)
        return library->name;
    const char *path = library->is_program ? program_path : library->path;
    const char *name = path ? path : "";
    for (const char *next = name; *next; next++)
        if (*next == '/')
            name = next + 1;
    return libraries.items[library - libraries.items].name =
               starts_with(name, "ld-musl-") ? "libc.so" : name;
}
