/* Getting a library into the process, by path or from the attacher's copy of its bytes. */
#include "target/agent/agent.h"
#include "target/common/symbols.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>

enum { GLIBC_PRIVATE_DLOPEN = (int)0x80000000, LONGEST_MEMFD_NAME = 249, PATH_SIZE = 512 };

struct loader {
    void *(*open)(const char *path, int flags);
    void *(*symbol)(void *handle, const char *name);
    char *(*error)(void);
};

static void *libdl; /* a library of its own before glibc 2.34 */

static enum outcome fail(struct control *control, enum outcome outcome, const char *text)
{
    control->text[0] = '\0';
    append_text(control->text, sizeof control->text, text ? text : "the loader gave no reason");
    return outcome;
}

static bool find_loader(struct loader *loader)
{
    *loader = (struct loader){LIBC->dlopen, LIBC->dlsym, LIBC->dlerror};
    if (loader->error)
        return true;
    libdl = libdl ?: LIBC->dlopen("libdl.so.2", RTLD_NOW | GLIBC_PRIVATE_DLOPEN);
    if (!libdl)
        return false;
    loader->open = LIBC->dlsym(libdl, "dlopen");
    loader->symbol = LIBC->dlsym(libdl, "dlsym");
    loader->error = LIBC->dlsym(libdl, "dlerror");
    return loader->open && loader->symbol && loader->error;
}

/* dlsym would ask the program's auditors, which may answer with a wrapper of theirs. */
static void *own_symbol(const struct link_map *module, const char *name)
{
    struct dynamic_tables tables = dynamic_tables_in(
        (struct dynamic_section){.entries = module->l_ld, .bias = module->l_addr});
    const ElfW(Sym) *symbol = dynamic_find_default(&tables, name);
    unsigned type = symbol ? ELF64_ST_TYPE(symbol->st_info) : STT_NOTYPE;
    return type == STT_FUNC || type == STT_OBJECT ? (void *)(module->l_addr + symbol->st_value)
                                                  : NULL;
}

static void *find_symbol(const struct loader *loader, void *handle, const char *name)
{
    return own_symbol(handle, name) ?: loader->symbol(handle, name);
}

/* It keeps off the loader: a dlopen of libc can fail, or run constructors out of turn. */
void *find_in_libc(const char *name)
{
    void *found = NULL;
    for (size_t i = 0; !found && i < LIBC_PARTS; i++)
        found = LIBC->parts[i] ? own_symbol(LIBC->parts[i], name) : NULL;
    return found || !libdl ? found : own_symbol(libdl, name);
}

static const char *base_name(const char *path)
{
    const char *name = path;
    for (; *path; path++)
        if (*path == '/')
            name = path + 1;
    return name;
}

/* Writes "/proc/PID/task/TID/fd/", with the ids as that /proc knows them. */
static bool find_own_descriptors(char path[PATH_SIZE])
{
    char link[64];
    long length = SYSTEM_CALL(SYS_readlinkat, AT_FDCWD, "/proc/thread-self", link, sizeof link - 1);
    if (length <= 0)
        return false;
    link[length] = path[0] = '\0';
    append_text(path, PATH_SIZE, "/proc/");
    append_text(path, PATH_SIZE, link);
    append_text(path, PATH_SIZE, "/fd/");
    return true;
}

static void append_number(char path[PATH_SIZE], uint64_t number)
{
    char digits[24], *first = digits + sizeof digits - 1;
    *first = '\0';
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    append_text(path, PATH_SIZE, first);
}

/*
 * dlopen matches by name before it looks at the file, and both thread ids and descriptors recur.
 * A harmless "./" is added until no loaded library has the name.
 */
static void *open_descriptor(const struct loader *loader, char path[PATH_SIZE], int fd)
{
    for (size_t folder = text_length(path); folder + 32 < PATH_SIZE; folder += 2) {
        append_number(path, (uint64_t)fd);
        if (!loader->open(path, RTLD_NOW | RTLD_NOLOAD))
            return loader->open(path, RTLD_NOW | RTLD_LOCAL);
        path[folder] = '\0';
        append_text(path, PATH_SIZE, "./");
    }
    return NULL;
}

/*
 * The descriptor's number soon goes to a file of the program's. gdb and libbacktrace open each
 * module by its name, and would then read from the program's pipe, or drop its lock. So the name
 * loses the slash that ends its first `folder_length` bytes, and leads nowhere.
 */
static void spoil_name(const struct link_map *module, const char *path, size_t folder_length)
{
    size_t same = 0;
    while (same < folder_length && module->l_name[same] == path[same])
        same++;
    if (same == folder_length)
        module->l_name[folder_length - 1] = '-';
}

static enum outcome open_copy(const struct loader *loader, struct tool *tool,
                              struct control *control)
{
    char path[PATH_SIZE], name[LONGEST_MEMFD_NAME + 1];
    if (!find_own_descriptors(path))
        return OUTCOME_NO_PROC;
    name[0] = '\0';
    append_text(name, sizeof name, base_name(control->tool));
    long fd =
        sealed_copy(name, (char *)control + control->request.image_at, control->request.image_size);
    if (fd < 0) {
        control->head.value = -fd;
        return fail(control, OUTCOME_SYSTEM, "copy the tool into a memfd");
    }
    uint64_t inode = inode_of((int)fd);
    size_t folder_length = text_length(path);
    tool->host.handle = open_descriptor(loader, path, (int)fd);
    if (tool->host.handle)
        spoil_name(tool->host.handle, path, folder_length);
    close_own((int)fd, inode);
    return tool->host.handle ? OUTCOME_SUCCESS
                             : fail(control, OUTCOME_LOAD_FAILED, loader->error());
}

static enum outcome open_tool(const struct loader *loader, struct tool *tool,
                              struct control *control)
{
    const struct request *request = &control->request;
    if (request->loaded_name_at)
        tool->host.handle =
            loader->open((char *)control + request->loaded_name_at, RTLD_NOW | RTLD_NOLOAD);
    if (tool->host.handle)
        return OUTCOME_SUCCESS;
    enum outcome outcome = request->image_at ? open_copy(loader, tool, control) : OUTCOME_NO_PROC;
    if (outcome != OUTCOME_NO_PROC || !request->path_at)
        return outcome;
    tool->host.handle = loader->open((char *)control + request->path_at, RTLD_NOW | RTLD_LOCAL);
    return tool->host.handle ? OUTCOME_SUCCESS
                             : fail(control, OUTCOME_LOAD_FAILED, loader->error());
}

static enum outcome load_behind_gate(struct tool *tool, struct control *control)
{
    struct loader loader;
    if (!find_loader(&loader))
        return fail(control, OUTCOME_LOAD_FAILED, "libdl.so.2 cannot be loaded");
    enum outcome outcome = open_tool(&loader, tool, control);
    if (outcome != OUTCOME_SUCCESS)
        return outcome;
    tool->attach = find_symbol(&loader, tool->host.handle, "perch_tool_attach");
    tool->detach = find_symbol(&loader, tool->host.handle, "perch_tool_detach");
    loader.error();
    return OUTCOME_SUCCESS;
}

enum outcome load_tool(struct tool *tool, struct control *control)
{
    enum outcome outcome = OUTCOME_SUCCESS;
    if (!tool->host.handle) {
        gate_hold_forks();
        outcome = load_behind_gate(tool, control);
        gate_allow_forks();
    }
    if (outcome == OUTCOME_SUCCESS && control->head.kind == REQUEST_TOOL && !tool->attach)
        return fail(control, OUTCOME_LOAD_FAILED, "the loaded library has no perch_tool_attach");
    return outcome;
}
