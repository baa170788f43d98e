#include "process/environment.h"

#include "process/modules.h"

enum { MOST_VARIABLES = 4096, LONGEST_VARIABLE = 256 };

const char *environment_get(const struct environment *environment, const char *name)
{
    size_t length = strlen(name);
    for (size_t at = 0; environment->block && at < environment->length;) {
        const char *entry = environment->block + at;
        if (strncmp(entry, name, length) == 0 && entry[length] == '=')
            return entry + length + 1;
        at += strlen(entry) + 1;
    }
    return NULL;
}

static bool is_wiped(const struct environment *environment)
{
    for (size_t at = 0; at < environment->length; at += strlen(environment->block + at) + 1)
        if (!strchr(environment->block + at, '='))
            return true;
    return false;
}

/* Long values are left out: no launcher's variable has one. */
static void copy_variables(struct environment *environment, const struct space *space,
                           uint64_t array)
{
    char *block = malloc((size_t)MOST_VARIABLES * LONGEST_VARIABLE);
    if (!block)
        return;
    size_t used = 0;
    uint64_t entry;
    for (size_t i = 0; i < MOST_VARIABLES &&
                       space_read(space, array + i * sizeof entry, &entry, sizeof entry) && entry;
         i++)
        if (space_read_string(space, entry, block + used, LONGEST_VARIABLE))
            used += strlen(block + used) + 1;
    free(environment->block);
    environment->block = block;
    environment->length = used;
}

/* setproctitle writes over what /proc shows, after it has given libc a copy. */
static void read_libc_copy(struct environment *environment, pid_t pid)
{
    struct process process;
    if (!error_discard(process_open(&process, pid)))
        return;
    struct maps maps;
    if (error_discard(maps_read(&maps, pid))) {
        struct modules modules = {0};
        struct symbol symbol;
        uint64_t array;
        if (error_discard(modules_read(&modules, &process.space, &maps, &process.auxiliary)) &&
            modules_find(&modules, "__environ", &symbol) &&
            space_read(&process.space, symbol.address, &array, sizeof array))
            copy_variables(environment, &process.space, array);
        modules_free(&modules);
        maps_free(&maps);
    }
    process_close(&process);
}

struct environment environment_read(pid_t pid)
{
    struct environment environment = {0};
    environment.block =
        procfs_read(&environment.length, "/proc/%d/environ", procfs_live_thread(pid));
    environment.was_wiped = environment.block && is_wiped(&environment);
    if (environment.was_wiped)
        read_libc_copy(&environment, pid);
    return environment;
}
