#include "stacks/jit_code.h"

#include "base/wait.h"
#include "process/procfs.h"

#include <stdio.h>

/* Beyond this many, nameless code is simply unknown, so that a JVM cannot fill our memory. */
enum { MOST_NAMELESS = 1 << 17 };

static const struct location *location_of(struct store *store, struct jit_symbol *symbol)
{
    if (!symbol->location)
        symbol->location = store_jit_location(store, symbol->name);
    return symbol->location;
}

static void name_the_nameless(struct jit_code *code, struct store *store)
{
    struct table left = {0};
    for (size_t i = 0; i < code->nameless.capacity; i++) {
        const struct entry *entry = &code->nameless.entries[i];
        struct jit_symbol *symbol = entry->key ? perf_map_find(&code->map, entry->key, 0) : NULL;
        if (symbol)
            ((struct location *)entry->value)->jit_name = location_of(store, symbol)->jit_name;
        else if (entry->key)
            *table_add(&left, entry->key) = *entry;
    }
    table_free(&code->nameless);
    code->nameless = left;
}

void jit_code_poll(struct jit_code *code, const struct file_finder *finder, uint64_t now_ns)
{
    if (!*code->path) {
        struct task_status status;
        bool alive = procfs_status(finder->pid, &status);
        code->owner = alive ? status.uids[1] : geteuid();
        snprintf(code->path, sizeof code->path, "%s/tmp/perf-%d.map", finder->root,
                 alive ? status.inner_id : finder->pid);
    }
    if (perf_map_update(&code->map, code->path, code->owner, now_ns))
        name_the_nameless(code, finder->store);
}

const struct location *jit_code_locate(struct jit_code *code, const struct file_finder *finder,
                                       uint64_t address, uint64_t time_ns)
{
    if (!*code->path)
        jit_code_poll(code, finder, now_ns());
    struct jit_symbol *symbol = perf_map_find(&code->map, address, time_ns ? time_ns : UINT64_MAX);
    if (symbol)
        return location_of(finder->store, symbol);
    struct entry *entry = table_find(&code->nameless, address);
    if (!entry && address && code->nameless.count < MOST_NAMELESS) {
        entry = table_add(&code->nameless, address);
        entry->value = (uintptr_t)store_nameless_location(finder->store, address);
    }
    return entry ? (const struct location *)entry->value : store_unknown(finder->store);
}

void jit_code_free(struct jit_code *code)
{
    perf_map_free(&code->map);
    table_free(&code->nameless);
}
