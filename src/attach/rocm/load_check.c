/*
 * Whether the target will be able to load a list of tools. The SDK aborts if it cannot, and does so
 * with a mutex held that the program needs later. Loading a tool ahead of the SDK would run its
 * constructors before its settings have arrived, so this works from the files alone.
 */
#include "attach/rocm/library_search.h"
#include "attach/rocm/rocm.h"
#include "base/log.h"
#include "base/text.h"
#include "process/image_imports.h"
#include "process/their_files.h"

#include <stdio.h>
#include <sys/statvfs.h>

#define SDK_LIBRARY "librocprofiler-sdk.so"

enum { MOST_LIBRARIES = 256 };

/* A library that is not in the target yet, and that the attach would bring in. */
struct library {
    struct tool_file file;
    struct requester requester;
    char name[PATH_MAX]; /* as it was asked for */
    bool is_tool;
};

struct check {
    const struct target *target;
    struct library *libraries[MOST_LIBRARIES];
    size_t count;
    bool has_sdk;
    bool incomplete; /* some library could not be examined, and may define any symbol */
};

static bool answers_to(const struct image *image, const char *known_as, const char *name)
{
    if (strpbrk(name, "/:"))
        return strcmp(known_as, name) == 0;
    return strcmp(file_name(known_as), name) == 0 || image_has_soname(image, name);
}

static const struct image *find_present(const struct check *check, const char *name)
{
    const struct modules *modules = &check->target->modules;
    for (size_t i = 0; i < modules->count; i++)
        if (answers_to(&modules->items[i].image, modules->items[i].name, name))
            return &modules->items[i].image;
    for (size_t i = 0; i < check->count; i++)
        if (answers_to(&check->libraries[i]->file.image, check->libraries[i]->name, name))
            return &check->libraries[i]->file.image;
    return NULL;
}

static perch_error *check_rights(const struct check *check, const char *path)
{
    const struct process *process = &check->target->process;
    if (!their_file_is_forbidden(process->tid, path))
        return NULL;
    return error_new(PERCH_ERROR_TOOL_LOAD,
                     "process %d may not read %s; open that file and its folders to its user",
                     process->pid, path);
}

static perch_error *check_mount(const struct tool_file *file)
{
    struct statvfs mount;
    if (fstatvfs(file->fd, &mount) != 0 || !(mount.f_flag & ST_NOEXEC))
        return NULL;
    return error_new(PERCH_ERROR_TOOL_LOAD,
                     "%s is on a file system that is mounted noexec; move it", file->path);
}

static perch_error *add_file(struct check *check, const struct requester *parent, const char *name,
                             const char *path, bool is_tool)
{
    int fd = check->count < MOST_LIBRARIES ? their_file_open(check->target->process.tid, path) : -1;
    if (fd < 0) {
        check->incomplete = true;
        return NULL;
    }
    struct library *library = calloc(1, sizeof *library);
    if (!library) {
        close(fd);
        return error_no_memory();
    }
    check->libraries[check->count++] = library;
    snprintf(library->name, sizeof library->name, "%s", name);
    library->is_tool = is_tool;
    library->requester = (struct requester){&library->file.image, library->file.path, parent};
    perch_error *error = tool_file_read(&library->file, fd, path);
    if (error)
        library->file.image = (struct image){.space = &library->file.space};
    return error ? error : check_mount(&library->file);
}

static perch_error *missing(const struct check *check, const struct requester *parent,
                            const char *name, bool is_tool)
{
    char shown[PATH_MAX];
    pid_t pid = check->target->process.pid;
    text_copy(shown, sizeof shown, name, SIZE_MAX);
    if (is_tool)
        return error_new(PERCH_ERROR_NOT_FOUND,
                         "process %d would not find the tool %s, as it looks %s; give the absolute "
                         "path that the file has for that process",
                         pid, shown,
                         strchr(name, '/') ? "in its own working folder" : "in its library path");
    return error_new(PERCH_ERROR_TOOL_LOAD,
                     "process %d would not find %s, which %s needs; link with -rpath to its folder",
                     pid, shown, parent->path);
}

static perch_error *add(struct check *check, const struct requester *parent, const char *name,
                        bool is_tool)
{
    char path[PATH_MAX];
    if (find_present(check, name))
        return NULL;
    enum search_result result = library_search(check->target, parent, name, path);
    perch_error *error =
        result == LIBRARY_FOUND || strchr(name, '/') ? check_rights(check, path) : NULL;
    if (error || result == LIBRARY_FOUND)
        return error ? error : add_file(check, parent, name, path, is_tool);
    /* Wherever the SDK is, the register library will have loaded it before any tool. */
    if (result == LIBRARY_MISSING && (is_tool || !starts_with(name, SDK_LIBRARY)))
        return missing(check, parent, name, is_tool);
    log_line(PERCH_LOG_INFO, "cannot examine %s; leaving it to the target's loader", name);
    check->incomplete = true;
    return NULL;
}

/* The list grows on the way, so this also reaches the dependencies of dependencies. */
static perch_error *add_dependencies(struct check *check, size_t first)
{
    perch_error *error = NULL;
    char name[PATH_MAX];
    for (size_t i = first; i < check->count; i++) {
        const struct requester *library = &check->libraries[i]->requester;
        for (size_t n = 0; image_dynamic_string(library->image, DT_NEEDED, n, name, sizeof name);
             n++)
            error = error_first(error, add(check, library, name, false));
    }
    return error;
}

/*
 * The SDK is what calls dlopen, so its run path counts, and all that it brings is there for the
 * tools. A fault in the SDK's own files is not fatal, and the register library reports it.
 */
static void add_sdk(struct check *check, struct requester *caller, const struct requester *host)
{
    const struct module *loaded = modules_named(&check->target->modules, SDK_LIBRARY);
    char beside[PATH_MAX];
    snprintf(beside, sizeof beside, "%.*s" SDK_LIBRARY ".1",
             (int)(file_name(host->path) - host->path), host->path);
    const char *const names[] = {SDK_LIBRARY ".1", SDK_LIBRARY, beside};
    for (size_t i = 0; !loaded && !check->count && i < COUNT_OF(names); i++) {
        char path[PATH_MAX];
        if (library_search(check->target, host, names[i], path) == LIBRARY_FOUND)
            error_discard(add_file(check, host, SDK_LIBRARY, path, false));
    }
    error_discard(add_dependencies(check, 0));
    check->has_sdk = loaded || check->count;
    *caller = loaded         ? (struct requester){&loaded->image, loaded->path, host}
              : check->count ? check->libraries[0]->requester
                             : *host;
}

static bool is_defined(const struct check *check, const struct image_import *import)
{
    const struct modules *modules = &check->target->modules;
    for (size_t i = 0; i < modules->count; i++)
        if (image_satisfies(&modules->items[i].image, import))
            return true;
    for (size_t i = 0; i < check->count; i++)
        if (image_satisfies(&check->libraries[i]->file.image, import))
            return true;
    return !check->has_sdk && starts_with(import->name, "rocprofiler_");
}

/* A function that is bound lazily would not fail the load, but its first call ends the process. */
static perch_error *check_imports(const struct check *check, const struct tool_file *tool)
{
    struct image_import import = {0};
    while (!check->incomplete && image_next_import(&tool->image, &import))
        if (!is_defined(check, &import))
            return error_new(PERCH_ERROR_TOOL_LOAD,
                             "the tool %s needs %.200s%s%s, which process %d does not have; build "
                             "it against that process's libraries",
                             tool->path, text_clean(import.name), *import.version ? "@" : "",
                             text_clean(import.version), check->target->process.pid);
    return NULL;
}

static perch_error *check_list(struct check *check, const struct requester *caller, char *tools)
{
    size_t first = check->count;
    bool any_configures = false;
    perch_error *error = NULL;
    for (char *name; !error && (name = strsep(&tools, ":"));) {
        if (!*name || (error = add(check, caller, name, true)))
            continue;
        struct symbol symbol;
        const struct image *image = find_present(check, name);
        any_configures |= !image || image_find(image, "rocprofiler_configure", NULL, &symbol);
    }
    if (!error)
        error = add_dependencies(check, first);
    for (size_t i = first; !error && i < check->count; i++) {
        const struct tool_file *file = &check->libraries[i]->file;
        any_configures |= tool_file_exports(file, "rocprofiler_configure");
        if (check->libraries[i]->is_tool && !(error = tool_file_check(file, check->target)))
            error = check_imports(check, file);
    }
    /* The attach would do nothing, and the target would take no other tool afterwards. */
    if (!error && !any_configures)
        return error_new(
            PERCH_ERROR_TOOL_LOAD,
            "no library that was named exports rocprofiler_configure; name a ROCm tool");
    return error;
}

perch_error *rocm_check_loadable(const struct target *target, const struct rocm_host *host,
                                 const char *tools)
{
    AUTO_FREE char *copy = strdup(tools);
    if (!copy)
        return error_no_memory();
    struct check check = {.target = target};
    /* As on each attach after the first. The search for the SDK would be wasted. */
    struct symbol symbol;
    const struct image *loaded = find_present(&check, tools);
    if (loaded && image_find(loaded, "rocprofiler_configure", NULL, &symbol))
        return NULL;
    const struct module *main_program = &target->modules.items[0];
    struct requester program = {&main_program->image, main_program->path, NULL};
    struct requester library = {&host->library->image, host->library->path, &program}, caller;
    add_sdk(&check, &caller, &library);
    perch_error *error = check_list(&check, &caller, copy);
    for (size_t i = 0; i < check.count; i++) {
        tool_file_close(&check.libraries[i]->file);
        free(check.libraries[i]);
    }
    return error;
}
