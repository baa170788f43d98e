#include "target/hooks/scope_epoch.h"

#include "target/hooks/dynamic.h"
#include "target/hooks/loader_lock.h"

/* How glibc's private state has always begun. */
struct first_namespace {
    const struct link_map *first;
    unsigned count;
    const volatile struct scope *global;
};

_Atomic uint64_t scope_epoch_checked;
static const volatile struct first_namespace *modules;
static const volatile uint64_t *loads;

static bool describes_program(const struct first_namespace *candidate)
{
    const struct link_map *program = libraries.items[0].map;
    unsigned count = 0;
    for (const struct link_map *map = program; map; map = map->l_next)
        count++;
    /* The global scope is a member of the program's link_map. */
    enum { LARGEST_LINK_MAP = 2048 };
    return candidate->first == program && candidate->count == count &&
           (uintptr_t)candidate->global - (uintptr_t)program < LARGEST_LINK_MAP;
}

void scope_epoch_find(void)
{
    const struct first_namespace *state = loader_lock_state();
    const volatile uint64_t *count = loader_lock_successor();
    if (modules || !count || !describes_program(state) || *count - libraries.loads > UINT16_MAX)
        return;
    loads = count;
    modules = state;
}

uint64_t scope_epoch(void)
{
    return modules ? (*loads - modules->count) << 32 | modules->global->count : 0;
}

size_t scope_place(const struct library *library)
{
    size_t count = modules ? modules->global->count : 0;
    for (size_t i = 0; i < count; i++)
        if (modules->global->maps[i] == library->map)
            return i;
    return count + (size_t)(library - libraries.items);
}

const struct library *scope_definer_of(const char *name, const char *version)
{
    const struct library *first = NULL;
    for (size_t i = 0; i < libraries.count; i++) {
        const struct library *library = &libraries.items[i];
        struct dynamic_tables tables =
            library->present ? dynamic_tables_of(library) : (struct dynamic_tables){0};
        if (dynamic_find(&tables, name, version) &&
            (!first || scope_place(library) < scope_place(first)))
            first = library;
    }
    return first;
}
