#include "stacks/store.h"

#include "base/table.h"
#include "stacks/elf_file.h"
#include "stacks/frame_rule.h"
#include "stacks/unwind_tables.h"

#include <fcntl.h>
#include <stdio.h>

/* Each takes a descriptor. Further containers are reached through their processes. */
enum { MOST_HELD_ROOTS = 64 };

struct root {
    int fd;
    char path[32];
};

struct store {
    struct table files, roots;
    struct table located; /* from a file and an address, or from a JIT name */
    struct location **locations;
    size_t location_count;
};

static void enlist(struct store *store, struct location *location)
{
    *(void **)must_have(array_append(&store->locations, &store->location_count, sizeof(void *))) =
        location;
    location->id = (uint32_t)store->location_count;
}

static struct location *new_location(struct store *store, struct elf_file *file, uint64_t address)
{
    struct location *location = must_have(malloc(sizeof *location));
    *location = (struct location){.file = file, .address = address};
    enlist(store, location);
    return location;
}

static void free_location(struct location *location)
{
    frame_rule_free(location->rule);
    free(location->symbol);
    /* Generated code that was named late borrows its name, and has kept its address. */
    if (!location->address)
        free((char *)location->jit_name);
    if (location->is_python) {
        free(((struct python_location *)location)->name);
        free(((struct python_location *)location)->file);
    }
    free(location);
}

struct store *store_new(void)
{
    struct store *store = must_have(calloc(1, sizeof *store));
    new_location(store, NULL, 0);
    return store;
}

void store_free(struct store *store)
{
    if (!store)
        return;
    for (size_t i = 0; i < store->location_count; i++)
        free_location(store->locations[i]);
    for (size_t i = 0; i < store->files.capacity; i++) {
        struct elf_file *file = (struct elf_file *)store->files.entries[i].value;
        if (file) {
            unwind_tables_free(file->tables);
            elf_file_free(file);
        }
    }
    for (size_t i = 0; i < store->roots.capacity; i++) {
        struct root *root = (struct root *)store->roots.entries[i].value;
        if (root)
            close_variable(&root->fd);
        free(root);
    }
    table_free(&store->files);
    table_free(&store->roots);
    table_free(&store->located);
    free(store->locations);
    free(store);
}

const struct location *store_unknown(struct store *store)
{
    return store->locations[0];
}

const struct location *store_location(struct store *store, struct elf_file *file, uint64_t address)
{
    struct entry *entry = table_add(&store->located, table_key((uintptr_t)file, address));
    if (!entry->value)
        entry->value = (uintptr_t)new_location(store, file, address);
    return (const struct location *)entry->value;
}

const struct location *store_jit_location(struct store *store, const char *name)
{
    struct entry *entry =
        table_add(&store->located, table_key(0, hash_bytes(HASH_SEED, name, strlen(name))));
    if (!entry->value) {
        struct location *location = new_location(store, NULL, 0);
        location->jit_name = must_have(strdup(name));
        entry->value = (uintptr_t)location;
    }
    return (const struct location *)entry->value;
}

const struct location *store_python_location(struct store *store, const char *name,
                                             const char *file, int line)
{
    uint64_t text = hash_bytes(hash_bytes(HASH_SEED, name, strlen(name) + 1), file, strlen(file));
    struct entry *entry = table_add(&store->located, table_key(text, (uint64_t)line));
    if (!entry->value) {
        struct python_location *python = must_have(malloc(sizeof *python));
        *python = (struct python_location){
            {.is_python = true}, must_have(strdup(name)), must_have(strdup(file)), line};
        enlist(store, &python->location);
        entry->value = (uintptr_t)python;
    }
    return (const struct location *)entry->value;
}

const struct location *location_of_function(const struct location *location)
{
    if (!location->file)
        return location;
    struct store *store = location->file->store;
    struct entry *entry = table_add(&store->located, table_key((uintptr_t)location, 0));
    if (!entry->value) {
        struct location *whole = new_location(store, location->file, location->address);
        whole->is_whole_function = true;
        entry->value = (uintptr_t)whole;
    }
    return (const struct location *)entry->value;
}

struct location *store_nameless_location(struct store *store, uint64_t address)
{
    return new_location(store, NULL, address);
}

struct elf_file *store_find_file(const struct store *store, uint64_t identity)
{
    const struct entry *entry = table_find(&store->files, identity);
    return entry ? (struct elf_file *)entry->value : NULL;
}

struct elf_file *store_add_file(struct store *store, uint64_t identity, struct elf_file *file)
{
    if (file) {
        file->store = store;
        table_add(&store->files, identity)->value = (uintptr_t)file;
    }
    return file;
}

/* Two processes see the same files if they have the same root among the same mounts. */
static uint64_t view_of(const char *process)
{
    char path[64];
    struct stat root, mounts = {0};
    snprintf(path, sizeof path, "%s/ns/mnt", process);
    stat(path, &mounts);
    snprintf(path, sizeof path, "%s/root", process);
    return stat(path, &root) == 0 ? table_key(table_key(root.st_dev, root.st_ino), mounts.st_ino)
                                  : 0;
}

const char *store_root_of(struct store *store, pid_t pid)
{
    char process[24];
    snprintf(process, sizeof process, "/proc/%d", pid);
    uint64_t view = view_of(process);
    if (!view || view == view_of("/proc/thread-self"))
        return "";
    struct entry *entry = table_add(&store->roots, view);
    if (!entry->value) {
        struct root *root = must_have(malloc(sizeof *root));
        snprintf(root->path, sizeof root->path, "%s/root", process);
        root->fd =
            store->roots.count <= MOST_HELD_ROOTS ? open(root->path, O_PATH | O_CLOEXEC) : -1;
        if (root->fd >= 0)
            snprintf(root->path, sizeof root->path, "/proc/self/fd/%d", root->fd);
        entry->value = (uintptr_t)root;
    }
    return ((const struct root *)entry->value)->path;
}
