#include "target/heap/definitions.h"

#include "target/hooks/loader_lock.h"
#include "target/hooks/scope_epoch.h"

static const void *free_wrapper; /* its dynamic section */

/* What tells each original's module from a later one in its place. */
static struct {
    const void *dynamic;
    uintptr_t offset; /* of its definition; two small modules can have the very same layout */
} definers[FUNCTION_COUNT];

size_t index_of(const char *name)
{
    size_t index = 0;
    while (index < FUNCTION_COUNT &&
           (*heap_hooks[index].name != *name || strcmp(heap_hooks[index].name, name) != 0))
        index++;
    return index;
}

/* 0 if the module does not define the function. */
static uintptr_t offset_in(const struct library *library, size_t index)
{
    struct dynamic_tables tables = dynamic_tables_of(library);
    const ElfW(Sym) *symbol = dynamic_find(&tables, heap_hooks[index].name, NULL);
    return symbol ? symbol->st_value : 0;
}

static bool has_loaded_original(size_t index)
{
    const struct library *holder = libraries_at(heap_originals[index]);
    return holder && holder->dynamic == definers[index].dynamic &&
           offset_in(holder, index) == definers[index].offset;
}

static void set_original(size_t index, void *function, const struct library *definer)
{
    heap_originals[index] = function;
    definers[index].dynamic = definer->dynamic;
    definers[index].offset = offset_in(definer, index);
}

/* NULL if it has several versions but not that one. Then the first import decides. */
static const ElfW(Sym) *
    likely_symbol(const struct library *library, const char *name, const char *version)
{
    struct dynamic_tables tables = dynamic_tables_of(library);
    const ElfW(Sym) *oldest = dynamic_find(&tables, name, NULL);
    const ElfW(Sym) *usual = dynamic_find_default(&tables, name);
    const ElfW(Sym) *asked = version ? dynamic_find(&tables, name, version) : NULL;
    if (!loader_is_glibc())
        return usual;
    return asked ?: oldest == usual || library_is_glibc(library) ? oldest : NULL;
}

static void take_definition(const struct library *library, size_t index, const char *name,
                            const char *version)
{
    const ElfW(Sym) *symbol = likely_symbol(library, name, version);
    if (symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && !has_loaded_original(index))
        set_original(index, (void *)(library->bias + symbol->st_value), library);
}

/* glibc's loader passes over a definition with another version than the import's. musl's does not.
 */
static bool suits_any_import(const struct library *library, const char *name)
{
    struct dynamic_tables tables = dynamic_tables_of(library);
    return !loader_is_glibc() || library_is_glibc(library) ||
           !dynamic_version(&tables, dynamic_find(&tables, name, NULL));
}

struct asked_symbol {
    const char *name, *version; /* the first is NULL for no request */
};

/* Its import of malloc, or else of another C function that `first` has. */
static struct asked_symbol request_of(const struct library *library, const struct library *first)
{
    struct asked_symbol request = {0};
    struct slot slot;
    for (struct slot_cursor cursor = slots_of(library); slots_next(&cursor, &slot);) {
        size_t index = index_of(slot.name);
        if (index == INDEX_malloc || (!request.name && index < INDEX_mmap && *slot.name != '_' &&
                                      library_defines(first, slot.name)))
            request =
                (struct asked_symbol){slot.name, dynamic_version(&cursor.tables, slot.symbol)};
    }
    return request;
}

/* The program's word counts, or else that of the first library that is no allocator itself. */
static struct asked_symbol first_request(const struct library *first)
{
    struct asked_symbol request = {0};
    for (size_t i = 0; !request.name && i < libraries.count; i++) {
        const struct library *library = &libraries.items[i];
        if (library->present && (!has_malloc(library) || library_is_glibc(library)))
            request = request_of(library, first);
    }
    return request;
}

/* With malloc's hook on one allocator and free's on another, every block would look live. */
void definitions_take_allocator(const struct library *first)
{
    struct asked_symbol request =
        suits_any_import(first, "malloc") ? (struct asked_symbol){0} : first_request(first);
    /* A later function, such as aligned_alloc, has a version that no malloc has. */
    const struct library *allocator = scope_definer_of("malloc", request.version) ?: scope_definer_of(request.name, request.version) ?: first;
    for (size_t i = 0; i < INDEX_mmap; i++)
        take_definition(allocator, i, heap_hooks[i].name, request.version);
    const struct library *wrapper = scope_definer_of("free", NULL);
    if (wrapper && scope_place(wrapper) < scope_place(allocator)) {
        free_wrapper = wrapper->dynamic;
        take_definition(wrapper, INDEX_perch_wrapped_free, "free", NULL);
    }
}

/* Any of these may have a wrapper by itself. */
void definitions_take_mappings(void)
{
    for (size_t i = INDEX_mmap; i < FUNCTION_COUNT; i++) {
        const struct library *definer = scope_definer_of(heap_hooks[i].name, NULL);
        if (definer && !is_stranger(i, definer) && suits_any_import(definer, heap_hooks[i].name))
            take_definition(definer, i, heap_hooks[i].name, NULL);
    }
}

bool leads_to_wrapped_free(const struct import *import)
{
    return free_wrapper && import->definer->dynamic == free_wrapper &&
           index_of(import->name) == INDEX_free;
}

static size_t hook_of(const struct import *import)
{
    return leads_to_wrapped_free(import) ? INDEX_perch_wrapped_free : index_of(import->name);
}

static bool is_definition(const struct library *library, size_t index, const void *address)
{
    uintptr_t offset = offset_in(library, index);
    return offset && library->bias + offset == (uintptr_t)address;
}

/* A variable may have come to hold any function. */
bool definitions_can_hook(const struct import *import)
{
    size_t index = hook_of(import);
    return heap_originals[index] == import->target ||
           (!has_loaded_original(index) &&
            (!import->slot->is_data ||
             is_definition(import->definer, index_of(import->name), import->target)));
}

void *definitions_hook(const struct import *import)
{
    size_t index = hook_of(import);
    set_original(index, import->target, import->definer);
    return heap_hooks[index].hook;
}

/* The hooks lie between the tool's header and its data. */
void *definitions_original_of(void *value)
{
    extern __attribute__((visibility("hidden"))) const char __ehdr_start[]; /* NOLINT */
    if ((uintptr_t)value < (uintptr_t)__ehdr_start || (uintptr_t)value > (uintptr_t)heap_originals)
        return NULL;
    for (size_t i = 0; i < FUNCTION_COUNT; i++)
        if (value == heap_hooks[i].hook)
            return heap_originals[i];
    return NULL;
}

const char *definitions_name_of(void *value)
{
    for (size_t i = 0; value && i < FUNCTION_COUNT; i++)
        if (value == heap_originals[i] || value == heap_hooks[i].hook)
            return heap_hooks[i == INDEX_perch_wrapped_free ? INDEX_free : i].name;
    /* It may be the first to lead to a function that has no hook yet. */
    const struct library *holder = libraries_at(value);
    for (size_t i = 0; holder && i < FUNCTION_COUNT; i++)
        if (is_definition(holder, i, value))
            return heap_hooks[i].name;
    return NULL;
}
