#include "stacks/jit_map.h"

#include "base/wait.h"
#include "process/procfs.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define LARGEST_MAP (512 * MIB)

void jit_map_add_line(struct jit_map *map, char *line)
{
    char *at = starts_with(line, "\xef\xbb\xbf") ? line + 3 : line, *end;
    uint64_t start = strtoull(at, &end, 16);
    if (end == at || !isblank((unsigned char)*end))
        return;
    uint64_t size = strtoull(end, &at, 16);
    if (end == at || !isblank((unsigned char)*at))
        return;
    at += strspn(at, " \t");
    for (end = at + strlen(at); end > at && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    if (*at)
        *MUST_APPEND(map->entries, map->count) =
            (struct named_range){{start, start + size}, must_have(strndup(at, KIB)), 0};
}

/* /tmp is anybody's, so the file counts only if it is the process's own, or root's. */
static FILE *open_map(pid_t pid)
{
    struct task_status status;
    char path[96];
    if (procfs_status(pid, &status) && status.state != 'Z') {
        snprintf(path, sizeof path, "/proc/%d/root/tmp/perf-%d.map", pid, status.inner_id);
    } else {
        status.uids[1] = geteuid();
        snprintf(path, sizeof path, "/tmp/perf-%d.map", pid);
    }
    struct stat file;
    if (lstat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return NULL;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    bool usable = fd >= 0 && fstat(fd, &file) == 0 && S_ISREG(file.st_mode) &&
                  (size_t)file.st_size <= LARGEST_MAP &&
                  (!file.st_uid || file.st_uid == status.uids[1]);
    FILE *stream = usable ? fdopen(fd, "r") : NULL;
    if (!stream)
        close_variable(&fd);
    return stream;
}

static void read_more(struct jit_map *map, pid_t pid)
{
    FILE *file = open_map(pid);
    if (!file)
        return;
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    fseeko(file, map->bytes_read, SEEK_SET);
    /* A last line without its newline may be half written, so it is read again next time. */
    for (ssize_t length;
         map->bytes_read < (off_t)LARGEST_MAP && (length = getline(&line, &capacity, file)) > 0;) {
        bool whole = line[length - 1] == '\n';
        jit_map_add_line(map, line);
        if (!whole)
            break;
        map->bytes_read += length;
    }
    fclose(file);
}

/* Code is moved and replaced, so the latest entry counts. */
const char *jit_map_find(struct jit_map *map, pid_t pid, uint64_t address)
{
    if (now_ns() - map->read_at > 5 * MILLISECOND) {
        read_more(map, pid);
        map->read_at = now_ns();
    }
    for (size_t i = map->count; i-- > 0;)
        if (range_has(map->entries[i].range, address))
            return map->entries[i].name;
    return NULL;
}

void jit_map_free(struct jit_map *map)
{
    for (size_t i = 0; i < map->count; i++)
        free((char *)map->entries[i].name);
    free(map->entries);
}
