#include "attach/rocm/library_search.h"

#include "process/their_files.h"
#include "session/arch/arch.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

struct search {
    const struct target *target;
    const char *name;
    char *path;
    bool incomplete;
};

/* The loader passes over a library for another architecture, and stops at any other file. */
static bool is_candidate(struct search *search)
{
    AUTO_CLOSE int fd = their_file_open(search->target->process.tid, search->path);
    if (fd < 0) {
        search->incomplete |= errno != ENOENT && errno != ENOTDIR;
        return false;
    }
    Elf64_Ehdr header;
    return pread(fd, &header, sizeof header, 0) != sizeof header ||
           memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
           (header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_machine == ARCH_MACHINE);
}

static int folder_length(const char *path)
{
    return (int)(file_name(path) - path);
}

/* `origin` is the path of the library for whose folder $ORIGIN stands. */
static bool is_in_folder(struct search *search, const char *folder, const char *origin)
{
    size_t token = starts_with(folder, "$ORIGIN")     ? strlen("$ORIGIN")
                   : starts_with(folder, "${ORIGIN}") ? strlen("${ORIGIN}")
                                                      : 0;
    if (strchr(folder + token, '$')) {
        search->incomplete = true;
        return false;
    }
    int length = snprintf(search->path, PATH_MAX, "%.*s%s/%s", token ? folder_length(origin) : 0,
                          origin, *folder ? folder + token : ".", search->name);
    return length < PATH_MAX && is_candidate(search);
}

static bool is_in_list(struct search *search, char *folders, const char *origin)
{
    for (char *rest = *folders ? folders : NULL, *folder; (folder = strsep(&rest, ":"));)
        if (is_in_folder(search, folder, origin))
            return true;
    return false;
}

static bool is_in_run_path(struct search *search, const struct requester *library, int64_t tag)
{
    char folders[4 * PATH_MAX];
    return image_dynamic_string(library->image, tag, 0, folders, sizeof folders) &&
           is_in_list(search, folders, library->path);
}

/* A DT_RPATH also serves what a library's dependencies need, unless they have a DT_RUNPATH. */
static bool is_in_inherited_paths(struct search *search, const struct requester *requester)
{
    char folders[4 * PATH_MAX];
    if (image_dynamic_string(requester->image, DT_RUNPATH, 0, folders, sizeof folders))
        return false;
    for (; requester; requester = requester->parent)
        if (is_in_run_path(search, requester, DT_RPATH))
            return true;
    return false;
}

static bool is_in_library_path(struct search *search)
{
    static const char variable[] = "LD_LIBRARY_PATH=";
    size_t size;
    AUTO_FREE char *block = procfs_read(&size, "/proc/%d/environ", search->target->process.tid);
    /* A program that sets its title overwrites this block, while the loader keeps its own copy. */
    if (!block || (size && !strchr(block, '='))) {
        search->incomplete = true;
        return false;
    }
    for (char *entry = block; entry < block + size; entry += strlen(entry) + 1)
        if (starts_with(entry, variable))
            return is_in_list(search, entry + strlen(variable),
                              search->target->modules.items[0].path);
    return false;
}

/* The cache ends in the full paths of its libraries, so its tables need not be understood. */
static bool is_in_cache(struct search *search)
{
    struct stat file;
    AUTO_CLOSE int fd = their_file_open(search->target->process.tid, "/etc/ld.so.cache");
    size_t size = fd >= 0 && fstat(fd, &file) == 0 ? MIN((size_t)file.st_size, 64 * MIB) : 0;
    AUTO_FREE char *cache = calloc(1, size + 1);
    if (!cache || (size && pread(fd, cache, size, 0) < 0))
        return false;
    for (const char *text = cache; text < cache + size; text += strlen(text) + 1)
        if (*text == '/' && strcmp(file_name(text), search->name) == 0 &&
            snprintf(search->path, PATH_MAX, "%s", text) < PATH_MAX && is_candidate(search))
            return true;
    return false;
}

static bool is_in_system_folders(struct search *search)
{
    /* musl takes them from a file of its own. */
    search->incomplete |= search->target->libc_kind != LIBC_GLIBC;
    char folders[] = "$ORIGIN:/lib64:/usr/lib64:/lib:/usr/lib";
    return is_in_list(search, folders, search->target->libc->path);
}

enum search_result library_search(const struct target *target, const struct requester *requester,
                                  const char *name, char path[PATH_MAX])
{
    struct search search = {target, name, path, false};
    bool found;
    if (strchr(name, '/')) {
        search.incomplete = strchr(name, '$');
        found = snprintf(path, PATH_MAX, "%s", name) < PATH_MAX;
        AUTO_CLOSE int fd = their_file_find(target->process.tid, name);
        search.incomplete |= fd < 0 && errno != ENOENT && errno != ENOTDIR;
        found &= fd >= 0;
    } else {
        found = is_in_inherited_paths(&search, requester) || is_in_library_path(&search) ||
                is_in_run_path(&search, requester, DT_RUNPATH) || is_in_cache(&search) ||
                is_in_system_folders(&search);
    }
    return found ? LIBRARY_FOUND : search.incomplete ? LIBRARY_UNKNOWN : LIBRARY_MISSING;
}
