#include "collect/buffer_size.h"

#include "process/procfs.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

/* The share of the target's room that buffers take if they can, and that they take at worst. */
enum { USUAL_SHARE = 8, LARGEST_SHARE = 2, LARGEST_PAGE = 64 * KIB };

/* What glibc reserves for the agent's thread, as for any: a stack and a malloc arena. */
#define THREAD_ADDRESSES (72 * MIB)

struct room {
    uint64_t bytes;
    const char *limit;
    bool is_of_addresses;
};

/* UINT64_MAX if no number follows the label, as in "unlimited" or "max". */
static uint64_t number_after(const char *text, const char *label)
{
    const char *found = text ? strstr(text, label) : NULL;
    uint64_t number;
    return found && sscanf(found + strlen(label), "%" SCNu64, &number) == 1 ? number : UINT64_MAX;
}

static void narrow(struct room *room, uint64_t limit, uint64_t used, const char *name)
{
    if (limit != UINT64_MAX && used != UINT64_MAX && limit - MIN(used, limit) < room->bytes)
        *room = (struct room){.bytes = limit - MIN(used, limit), .limit = name};
}

/* Shared memory does not count as data, so that limit needs no look. */
static void narrow_by_address_limit(struct room *room, pid_t tid)
{
    AUTO_FREE char *limits = procfs_read(NULL, "/proc/%d/limits", tid);
    AUTO_FREE char *status = procfs_read(NULL, "/proc/%d/status", tid);
    uint64_t used_kib = number_after(status, "\nVmSize:");
    if (used_kib != UINT64_MAX)
        narrow(room, number_after(limits, "Max address space"), used_kib * KIB,
               "its limit on addresses (ulimit -v)");
    room->is_of_addresses = room->limit;
}

static uint64_t group_number(const char *folder, const char *file, const char *label)
{
    AUTO_FREE char *text = procfs_read(NULL, "%s/%s", folder, file);
    return number_after(text, label);
}

static const struct hierarchy {
    const char *controller, *root, *limits[2], *usage, *cache[2];
} hierarchies[] = {
    {"::",
     "/sys/fs/cgroup",
     {"memory.max", "memory.high"},
     "memory.current",
     {"\ninactive_file", "\nactive_file"}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     {"memory.limit_in_bytes", "memory.memsw.limit_in_bytes"},
     "memory.usage_in_bytes",
     {"total_inactive_file", "total_active_file"}},
};

/* Cached files count as used, but the kernel gives them up before it kills anything. */
static void narrow_by_group(struct room *room, const struct hierarchy *kind, const char *folder)
{
    uint64_t limit =
        MIN(group_number(folder, kind->limits[0], ""), group_number(folder, kind->limits[1], ""));
    if (limit > INT64_MAX / 2)
        return;
    uint64_t used = group_number(folder, kind->usage, "");
    for (size_t i = 0; i < COUNT_OF(kind->cache); i++) {
        uint64_t cached = group_number(folder, "memory.stat", kind->cache[i]);
        used -= cached <= used ? cached : 0;
    }
    narrow(room, limit, used, "the memory limit of its cgroup");
}

/* A limit on any group above the target's holds for it too. */
static void narrow_by_groups(struct room *room, pid_t tid)
{
    AUTO_FREE char *groups = procfs_read(NULL, "/proc/%d/cgroup", tid);
    for (char *rest = groups, *line; (line = strsep(&rest, "\n"));) {
        const char *group = strchr(line, '/');
        for (size_t i = 0; group && i < COUNT_OF(hierarchies); i++) {
            const struct hierarchy *kind = &hierarchies[i];
            if (!strstr(line, kind->controller))
                continue;
            char folder[PATH_MAX];
            snprintf(folder, sizeof folder, "%s%s", kind->root, group);
            for (; strlen(folder) >= strlen(kind->root); *strrchr(folder, '/') = '\0')
                narrow_by_group(room, kind, folder);
        }
    }
}

perch_error *buffer_size_for(pid_t pid, size_t least, size_t most, size_t *size)
{
    struct room room = {.bytes = UINT64_MAX};
    pid_t tid = procfs_live_thread(pid);
    narrow_by_address_limit(&room, tid);
    narrow_by_groups(&room, tid);
    if (room.bytes / LARGEST_SHARE < least)
        return error_as_refusal(error_new(
            PERCH_ERROR_UNSUPPORTED,
            "process %d has only %.1f MiB left under %s, and the tool's buffers need %.1f; raise "
            "the limit, or use `perch cpu --engine perf`, which loads nothing",
            pid, (double)room.bytes / MIB, room.limit, (double)least / MIB));
    uint64_t spare =
        room.is_of_addresses ? room.bytes - MIN(room.bytes, THREAD_ADDRESSES) : room.bytes;
    *size = least + align_down(MAX(least, MIN(most, spare / USUAL_SHARE)) - least, LARGEST_PAGE);
    return NULL;
}
