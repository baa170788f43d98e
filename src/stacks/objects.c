#include "stacks/objects.h"

#include "base/wait.h"
#include "process/procfs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define LARGEST_COPY (1024 * MIB)
#define WIDEST_GAPS (256 * MIB)

/* The standard search asks a debuginfod server only if DEBUGINFOD_URLS names one. */
void objects_init(struct objects *objects, pid_t pid)
{
    *objects = (struct objects){.pid = pid, .generation = 1};
    snprintf(objects->debug_folders, sizeof objects->debug_folders,
             ":.debug:/usr/lib/debug:/proc/%d/root/usr/lib/debug", pid);
    objects->debug_path = objects->debug_folders;
    objects->callbacks = (Dwfl_Callbacks){.find_elf = dwfl_build_id_find_elf,
                                          .find_debuginfo = dwfl_standard_find_debuginfo,
                                          .debuginfo_path = &objects->debug_path};
    objects_refresh(objects, 0);
}

static void forget_objects(struct objects *objects)
{
    for (size_t i = 0; i < objects->count; i++) {
        free(objects->items[i].library);
        free(objects->items[i].symbols);
    }
    objects->count = 0;
    dwfl_end(objects->dwfl);
    objects->dwfl = NULL;
    objects->generation++;
}

void objects_free(struct objects *objects)
{
    forget_objects(objects);
    free(objects->items);
    maps_free(&objects->maps);
}

/* A library that has merely been unloaded still names the samples that were taken before. */
static bool is_replaced(const struct object *object, const struct maps *maps)
{
    for (size_t i = 0; i < maps->count; i++) {
        const struct mapping *mapping = &maps->items[i];
        if (!mapping->executable || !mapping->inode || mapping->range.end <= object->range.start ||
            mapping->range.start >= object->range.end)
            continue;
        const struct mapping *start = maps_find_file_start(maps, mapping->range.start);
        if (start && (mapping->inode != object->inode || start->range.start != object->range.start))
            return true;
    }
    return false;
}

void objects_refresh(struct objects *objects, uint64_t age_ns)
{
    struct maps maps;
    if (now_ns() - objects->maps_read_at < age_ns)
        return;
    bool read = error_discard(maps_read(&maps, objects->pid));
    objects->maps_read_at = now_ns();
    if (!read)
        return;
    maps_free(&objects->maps);
    objects->maps = maps;
    for (size_t i = 0; i < objects->count; i++)
        if (is_replaced(&objects->items[i], &maps))
            forget_objects(objects);
}

/* The target chooses the path, so nothing but a regular file is really opened. */
static int open_regular(const char *path, uint64_t inode)
{
    AUTO_CLOSE int handle = open(path, O_PATH | O_CLOEXEC);
    struct stat file;
    if (handle < 0 || fstat(handle, &file) != 0 || !S_ISREG(file.st_mode) ||
        (inode && file.st_ino != inode))
        return -1;
    char again[64];
    snprintf(again, sizeof again, "/proc/thread-self/fd/%d", handle);
    return open(again, O_RDONLY | O_CLOEXEC);
}

/* What was mapped of a file is enough for its unwind table and its dynamic symbols. */
static int copy_from_memory(const struct objects *objects, const struct mapping *first,
                            struct range range)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", procfs_live_thread(objects->pid));
    /* Every process has the same vDSO, and ours takes no permission to read. */
    bool vdso = !first->inode;
    AUTO_CLOSE int memory = open(vdso ? "/proc/self/mem" : path, O_RDONLY | O_CLOEXEC);
    int copy = memory < 0 || range.end - range.start > LARGEST_COPY
                   ? -1
                   : memfd_create("object", MFD_CLOEXEC);
    const struct mapping *last = maps_find(&objects->maps, range.end - 1);
    for (const struct mapping *mapping = last; copy >= 0 && mapping >= first; mapping--) {
        size_t size = mapping->range.end - mapping->range.start;
        if (mapping->inode != first->inode || !mapping->readable || mapping->offset > LARGEST_COPY)
            continue;
        AUTO_FREE char *bytes = must_have(malloc(size));
        uint64_t address = vdso ? getauxval(AT_SYSINFO_EHDR) : mapping->range.start;
        ssize_t got = pread(memory, bytes, size, (off_t)address);
        if (mapping == first && !vdso && got >= (ssize_t)sizeof(Elf64_Ehdr)) {
            Elf64_Ehdr *header = (Elf64_Ehdr *)(void *)bytes;
            header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
        }
        if (got > 0 && pwrite(copy, bytes, (size_t)got, (off_t)mapping->offset) < 0)
            break;
    }
    return copy;
}

static int open_object(const struct objects *objects, const struct mapping *first,
                       struct range range)
{
    char path[PATH_MAX + 64];
    pid_t tid = procfs_live_thread(objects->pid);
    snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, first->range.start,
             first->range.end);
    int fd = first->inode ? open_regular(path, first->inode) : -1;
    /* On an overlay the maps give another layer's inode, but a replaced file shows as deleted. */
    snprintf(path, sizeof path, "/proc/%d/root%s", tid, first->path);
    if (fd < 0 && first->inode && !first->deleted)
        fd = open_regular(path, 0);
    if (fd < 0 && first->inode)
        fd = open_regular(first->path, first->inode);
    return fd >= 0 ? fd : copy_from_memory(objects, first, range);
}

/* V8, for one, maps some of its own file again, far away. That is no part of the object. */
static bool is_in_image(const struct mapping *first, const struct mapping *mapping)
{
    return mapping->inode == first->inode &&
           mapping->range.start - first->range.start <= mapping->offset + WIDEST_GAPS;
}

static void find_extent(struct object *object, const struct maps *maps, const struct mapping *first)
{
    object->range = first->range;
    for (const struct mapping *next = first; next < maps->items + maps->count && next < first + 64;
         next++) {
        if (!is_in_image(first, next) || maps_find_file_start(maps, next->range.start) != first)
            continue;
        object->range.end = next->range.end;
        if (next->executable)
            object->code = (struct range){object->code.end ? object->code.start : next->range.start,
                                          next->range.end};
    }
}

static struct object *add_object(struct objects *objects, const struct mapping *first)
{
    const char *name = file_name(first->path);
    struct object *object = MUST_APPEND(objects->items, objects->count);
    find_extent(object, &objects->maps, first);
    object->inode = first->inode;
    object->library =
        must_have(strdup(starts_with(name, "memfd:") ? name + strlen("memfd:") : name));
    if (!objects->dwfl)
        objects->dwfl = must_have(dwfl_begin(&objects->callbacks));
    int fd = open_object(objects, first, object->range);
    if (fd < 0)
        return object;
    dwfl_report_begin_add(objects->dwfl);
    object->module =
        dwfl_report_elf(objects->dwfl, object->library, first->path, fd, first->range.start, false);
    dwfl_report_end(objects->dwfl, NULL, NULL);
    if (!object->module)
        close(fd);
    return object;
}

struct object *objects_at(struct objects *objects, uint64_t address)
{
    for (size_t i = 0; i < objects->count; i++)
        if (range_has(objects->items[i].code, address))
            return &objects->items[i];
    const struct mapping *mapping = maps_find(&objects->maps, address);
    const struct mapping *first = maps_find_file_start(&objects->maps, address);
    return mapping && mapping->executable && first && is_in_image(first, mapping)
               ? add_object(objects, first)
               : NULL;
}
