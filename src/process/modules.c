#include "process/modules.h"

#include "wire/libc_marks.h"

#include <limits.h>
#include <link.h>

enum { MOST_MODULES = 16384 };

/* The public start of the loader's structs, which glibc and musl share. */
struct remote_debug {
    int32_t version;
    uint64_t first, breakpoint;
    int32_t state;
};

struct remote_link {
    uint64_t bias, name, dynamic, next, previous;
};

static bool open_around(struct module *module, const struct space *space, const struct maps *maps,
                        uint64_t address)
{
    const struct mapping *start = maps_find_file_start(maps, address);
    module->path = start ? start->path : "";
    return start && image_open(&module->image, space, start->range.start);
}

/* A library is nearly always linked at 0, which puts its header at the bias. */
static bool open_link(struct module *module, const struct space *space, const struct maps *maps,
                      const struct remote_link *link)
{
    const struct mapping *mapping = maps_find(maps, link->dynamic);
    module->path = mapping ? mapping->path : "";
    if (image_open(&module->image, space, link->bias) &&
        module->image.dynamic.start == link->dynamic)
        return true;
    return open_around(module, space, maps, link->dynamic) &&
           module->image.dynamic.start == link->dynamic;
}

static bool add(struct modules *modules, const struct module *module, const char *name)
{
    char *copy = strdup(name);
    struct module *slot = copy ? APPEND(modules->items, modules->count) : NULL;
    if (!slot) {
        free(copy);
        return false;
    }
    *slot = *module;
    slot->name = copy;
    return true;
}

/* Started as `ld.so PROGRAM`, the kernel's program is the loader, which exports its list. */
static uint64_t find_debug(const struct image *program)
{
    struct symbol symbol;
    uint64_t address = program->debug;
    if (address || program->has_interpreter)
        return address;
    if (image_find(program, "_r_debug", NULL, &symbol))
        return symbol.address;
    if (image_find(program, "_dl_debug_addr", NULL, &symbol))
        space_read(program->space, symbol.address, &address, sizeof address);
    return address;
}

static perch_error *walk(struct modules *modules, const struct space *space,
                         const struct maps *maps, uint64_t debug_address)
{
    struct remote_debug debug;
    if (!debug_address || !space_read(space, debug_address, &debug, sizeof debug))
        return NULL;
    uint64_t at = debug.first, previous = 0;
    for (size_t steps = 0; at && steps < MOST_MODULES; steps++) {
        struct remote_link link;
        if (!space_read(space, at, &link, sizeof link) || link.previous != previous)
            return NULL;
        struct module module = {.link = at};
        char name[PATH_MAX];
        if (!space_read_string(space, link.name, name, 256))
            space_read_string(space, link.name, name, sizeof name);
        if (open_link(&module, space, maps, &link) && !add(modules, &module, name))
            return error_no_memory();
        previous = at;
        at = link.next;
    }
    modules->settled = !at && modules->count && debug.state == RT_CONSISTENT;
    return NULL;
}

perch_error *modules_read(struct modules *modules, const struct space *space,
                          const struct maps *maps, const struct auxiliary *auxiliary)
{
    *modules = (struct modules){0};
    struct module program = {0};
    if (!open_around(&program, space, maps, auxiliary->program_headers) &&
        !image_open(&program.image, space, auxiliary->program_headers - sizeof(Elf64_Ehdr)))
        return error_new(PERCH_ERROR_UNSUPPORTED, "the program's ELF header is not in its memory");
    bool is_loader = program.image.soname || program.image.version_definitions ||
                     starts_with(file_name(program.path), "ld-") ||
                     strcmp(file_name(program.path), "libc.so") == 0;
    if (!program.image.has_interpreter && !is_loader) {
        modules->is_static = modules->settled = true;
        return add(modules, &program, "") ? NULL : error_no_memory();
    }
    perch_error *error = walk(modules, space, maps, find_debug(&program.image));
    if (error)
        modules_free(modules);
    return error;
}

void modules_free(struct modules *modules)
{
    for (size_t i = 0; i < modules->count; i++)
        free(modules->items[i].name);
    free(modules->items);
    *modules = (struct modules){0};
}

/* One module can lie in a gap of another, and then it is the one that starts later. */
const struct module *modules_at(const struct modules *modules, uint64_t address)
{
    const struct module *found = NULL;
    for (const struct module *one = modules->items; one < modules->items + modules->count; one++)
        if (range_has(one->image.extent, address) &&
            (!found || one->image.extent.start > found->image.extent.start))
            found = one;
    return found;
}

static bool path_is_named(const char *path, const char *library)
{
    if (strchr(library, '/'))
        return strcmp(path, library) == 0;
    const char *name = file_name(path);
    if (starts_with(name, "memfd:"))
        name += strlen("memfd:");
    size_t length = strlen(library);
    return length && strncmp(name, library, length) == 0 && (!name[length] || name[length] == '.');
}

bool module_is_named(const struct module *module, const char *library)
{
    if (path_is_named(module->name, library) || path_is_named(module->path, library))
        return true;
    /* musl's C library goes by the name of its loader. */
    return strcmp(library, "libc") == 0 && starts_with(file_name(module->name), "ld-musl-");
}

const struct module *modules_named(const struct modules *modules, const char *library)
{
    for (size_t i = 0; i < modules->count; i++)
        if (module_is_named(&modules->items[i], library))
            return &modules->items[i];
    return NULL;
}

const struct module *modules_glibc(const struct modules *modules)
{
    struct symbol symbol;
    for (size_t i = 0; i < modules->count; i++)
        if (image_find(&modules->items[i].image, GLIBC_MARK, NULL, &symbol) &&
            image_has_soname(&modules->items[i].image, GLIBC_SONAME))
            return &modules->items[i];
    return NULL;
}

static const struct module *search(const struct modules *modules, const char *library,
                                   const char *name, const char *version, struct symbol *symbol)
{
    for (size_t i = 0; i < modules->count; i++) {
        const struct module *module = &modules->items[i];
        /* The vDSO is on the list, but in no scope: its functions are not the C library's. */
        bool wanted =
            library ? module_is_named(module, library) : strcmp(module->path, "[vdso]") != 0;
        if (wanted && image_find(&module->image, name, version, symbol))
            return module;
    }
    return NULL;
}

const struct module *modules_find(const struct modules *modules, const char *name,
                                  struct symbol *symbol)
{
    return search(modules, NULL, name, NULL, symbol);
}

perch_error *modules_resolve(const struct modules *modules, const char *name, struct symbol *symbol)
{
    if (modules->is_static)
        return error_new(PERCH_ERROR_UNSUPPORTED,
                         "cannot look up %s: the program is static, so it has no dynamic symbols",
                         name);
    AUTO_FREE char *copy = strdup(name);
    if (!copy)
        return error_no_memory();
    char *colon = strrchr(copy, ':'), *library = colon ? copy : NULL;
    char *version = colon ? colon + 1 : copy;
    if (colon)
        *colon = '\0';
    const char *plain = strsep(&version, "@");
    if (library && !modules_named(modules, library))
        return error_new(PERCH_ERROR_NOT_FOUND,
                         "the target has no library named %s; see its /proc/PID/maps", library);
    if (!search(modules, library, plain, version, symbol))
        return error_new(PERCH_ERROR_NOT_FOUND,
                         "%s exports no symbol %s; `nm -D` lists what a file exports",
                         library ? library : "the target", colon ? name + (plain - copy) : name);
    if (symbol->type == STT_TLS)
        return error_new(PERCH_ERROR_UNSUPPORTED, "%s is thread-local, so it has no one address",
                         name);
    return NULL;
}
