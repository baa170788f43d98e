#include "stacks/file_finder.h"

#include "base/table.h"
#include "process/procfs.h"

#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#define LARGEST_COPY (1024 * MIB)

enum { MOST_SEGMENTS = 128, LONG_PATH = PATH_MAX + 64 };

void file_finder_init(struct file_finder *finder, struct store *store, pid_t pid)
{
    pid_t tid = procfs_live_thread(pid);
    tid = tid ? tid : pid;
    *finder = (struct file_finder){store, pid, tid, store_root_of(store, tid)};
}

static uint64_t hash_text(const char *text)
{
    return hash_bytes(HASH_SEED, text, strlen(text));
}

/* The name counts, because hard links to one file each keep their own. */
static uint64_t identity_of(const struct stat *status, const char *path)
{
    uint64_t content = table_key((uint64_t)status->st_size,
                                 hash_bytes(HASH_SEED, &status->st_mtim, sizeof status->st_mtim));
    return table_key(table_key(status->st_dev, status->st_ino),
                     table_key(content, hash_text(file_name(path))));
}

static struct elf_file *take_file(struct file_finder *finder, int fd, const struct stat *status,
                                  const char *path)
{
    uint64_t identity = identity_of(status, path);
    struct elf_file *file = store_find_file(finder->store, identity);
    return file ? file
                : store_add_file(finder->store, identity, elf_file_new(fd, path, finder->root));
}

/* On an overlay the maps may give another layer's inode, but a replaced file shows as deleted. */
static bool is_mapped_file(const char *route, const struct stat *status,
                           const struct mapping *mapping)
{
    struct statfs system;
    return status->st_ino == mapping->inode || (!mapping->deleted && statfs(route, &system) == 0 &&
                                                system.f_type == OVERLAYFS_SUPER_MAGIC);
}

PRINTF_LIKE(3)
static struct elf_file *try_route(struct file_finder *finder, const struct mapping *mapping,
                                  const char *format, ...)
{
    char route[LONG_PATH];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(route, sizeof route, format, arguments);
    va_end(arguments);
    struct stat status;
    if (stat(route, &status) != 0 || !is_mapped_file(route, &status, mapping))
        return NULL;
    struct elf_file *file = store_find_file(finder->store, identity_of(&status, mapping->path));
    AUTO_CLOSE int fd = file ? -1 : open_regular_file(route, &status);
    return fd < 0 ? file : take_file(finder, fd, &status, mapping->path);
}

/* Every process has the same vDSO, and ours takes no permission to read. */
static struct elf_file *find_vdso(struct file_finder *finder)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    uint64_t identity = table_key(0, hash_text("[vdso]"));
    struct elf_file *file = store_find_file(finder->store, identity);
    AUTO_CLOSE int fd = file || !header ? -1 : memfd_create("vdso", MFD_CLOEXEC);
    if (fd < 0 || write(fd, header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)) < 0)
        return file;
    return store_add_file(finder->store, identity, elf_file_new(fd, "[vdso]", ""));
}

struct elf_file *find_mapped_file(struct file_finder *finder, const struct mapping *mapping)
{
    if (!mapping->inode)
        return strcmp(mapping->path, "[vdso]") == 0 ? find_vdso(finder) : NULL;
    struct elf_file *file = try_route(finder, mapping, "%s%s", finder->root, mapping->path);
    if (file)
        return file;
    pid_t tid = procfs_live_thread(finder->pid);
    finder->tid = tid ? tid : finder->pid;
    file = try_route(finder, mapping, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid,
                     mapping->range.start, mapping->range.end);
    if (!file)
        file = try_route(finder, mapping, "/proc/%d/root%s", tid, mapping->path);
    if (!file)
        file = try_route(finder, mapping, "%s", mapping->path);
    /* Any link to the program has its inode, so an overlay gets no benefit of the doubt. */
    struct mapping program = *mapping;
    program.deleted = true;
    return file ? file : try_route(finder, &program, "/proc/%d/exe", tid);
}

/* The file gets the path that the maps would show, not that of a symbolic link. */
static struct elf_file *open_route(struct file_finder *finder, const char *route)
{
    struct stat status;
    AUTO_CLOSE int fd = open_regular_file(route, &status);
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/thread-self/fd/%d", fd);
    if (fd < 0 || readlink(link, path, sizeof path - 1) < 0)
        return NULL;
    if (ends_with(path, " (deleted)"))
        path[strlen(path) - strlen(" (deleted)")] = '\0';
    return take_file(finder, fd, &status, path);
}

struct elf_file *find_program_file(struct file_finder *finder)
{
    char route[64];
    snprintf(route, sizeof route, "/proc/%d/exe", finder->tid);
    return open_route(finder, route);
}

bool file_fits_object(const struct elf_file *file, const struct loaded_object *object)
{
    uint64_t page = page_size();
    return file &&
           align_up(file->extent.end + object->bias, page) == align_up(object->extent.end, page) &&
           elf_file_has_build_id(file, object->build_id, object->build_id_size);
}

struct elf_file *find_loaded_file(struct file_finder *finder, const struct loaded_object *object)
{
    char route[LONG_PATH];
    if (*object->path == '/')
        snprintf(route, sizeof route, "%s%s", finder->root, object->path);
    else
        snprintf(route, sizeof route, "/proc/%d/cwd/%s", finder->tid, object->path);
    /* For us, such a path would lead to a descriptor of our own. */
    if (starts_with(object->path, "/proc/") || starts_with(object->path, "/dev/fd/"))
        return NULL;
    struct elf_file *file = !*object->path                            ? find_program_file(finder)
                            : starts_with(object->path, "linux-vdso") ? find_vdso(finder)
                                                                      : open_route(finder, route);
    return file_fits_object(file, object) ? file : NULL;
}

struct elf_file *find_missing_file(struct file_finder *finder, const char *path)
{
    uint64_t identity = table_key(1, hash_text(path));
    struct elf_file *file = store_find_file(finder->store, identity);
    return file ? file : store_add_file(finder->store, identity, elf_file_new_missing(path));
}

static void copy_segment(int fd, const struct space *memory, const Elf64_Phdr *segment,
                         uint64_t bias)
{
    char bytes[32 * KIB];
    if (segment->p_offset > LARGEST_COPY || segment->p_filesz > LARGEST_COPY - segment->p_offset)
        return;
    for (uint64_t done = 0; done < segment->p_filesz;) {
        size_t got = memory->read_some(memory, bias + segment->p_vaddr + done, bytes,
                                       MIN(sizeof bytes, segment->p_filesz - done));
        if (!got || pwrite(fd, bytes, got, (off_t)(segment->p_offset + done)) < 0)
            return;
        done += got;
    }
}

struct elf_file *copy_file_from_memory(struct file_finder *finder, const struct space *memory,
                                       uint64_t header, const char *path)
{
    union {
        Elf64_Ehdr header;
        unsigned char bytes[KIB]; /* enough to hold the build ID */
    } head;
    Elf64_Phdr segments[MOST_SEGMENTS];
    if (!space_read(memory, header, &head, sizeof head) ||
        memcmp(head.bytes, ELFMAG, SELFMAG) != 0 || head.header.e_phnum > MOST_SEGMENTS ||
        !space_read(memory, header + head.header.e_phoff, segments,
                    head.header.e_phnum * sizeof *segments))
        return NULL;
    uint64_t identity = table_key(hash_bytes(HASH_SEED, &head, sizeof head), hash_text(path));
    struct elf_file *file = store_find_file(finder->store, identity);
    AUTO_CLOSE int fd = file ? -1 : memfd_create("object", MFD_CLOEXEC);
    if (fd < 0)
        return file;
    uint64_t bias = 0;
    for (size_t i = 0, loaded = 0; i < head.header.e_phnum; i++) {
        if (segments[i].p_type != PT_LOAD)
            continue;
        if (!loaded++)
            bias = header - (segments[i].p_vaddr - segments[i].p_offset);
        copy_segment(fd, memory, &segments[i], bias);
    }
    head.header.e_shoff = head.header.e_shnum = head.header.e_shstrndx = 0;
    if (pwrite(fd, &head.header, sizeof head.header, 0) > 0)
        file = elf_file_new(fd, path, finder->root);
    if (file) {
        file->is_copy = true;
        file->copy_bias = bias;
    }
    return store_add_file(finder->store, identity, file);
}
