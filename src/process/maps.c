#include "process/maps.h"

#include "process/procfs.h"

#include <errno.h>

static bool parse_line(char *line, struct mapping *mapping)
{
    char *at = line;
    mapping->range.start = strtoull(at, &at, 16);
    if (*at++ != '-')
        return false;
    mapping->range.end = strtoull(at, &at, 16);
    if (strnlen(at, 6) < 6 || mapping->range.end <= mapping->range.start)
        return false;
    mapping->readable = at[1] == 'r';
    mapping->writable = at[2] == 'w';
    mapping->executable = at[3] == 'x';
    mapping->shared = at[4] == 's';
    mapping->offset = strtoull(at + 5, &at, 16);
    at = *at ? strchr(at + 1, ' ') : NULL;
    if (!at)
        return false;
    mapping->inode = strtoull(at, &at, 10);
    at += strspn(at, " ");
    mapping->deleted = ends_with(at, " (deleted)");
    if (mapping->deleted)
        at[strlen(at) - strlen(" (deleted)")] = '\0';
    mapping->path = at;
    return true;
}

perch_error *maps_parse(struct maps *maps, char *text)
{
    *maps = (struct maps){.text = text};
    for (char *line; (line = strsep(&text, "\n"));) {
        struct mapping mapping;
        if (!parse_line(line, &mapping))
            continue;
        /* The file is read in pieces while the process runs, so a later line may restate others. */
        while (maps->count && maps->items[maps->count - 1].range.end > mapping.range.start)
            maps->count--;
        struct mapping *slot = APPEND(maps->items, maps->count);
        if (!slot) {
            maps_free(maps);
            return error_no_memory();
        }
        *slot = mapping;
    }
    return NULL;
}

perch_error *maps_read(struct maps *maps, pid_t pid)
{
    *maps = (struct maps){0};
    pid_t tid = pid;
    for (int attempt = 0; tid && attempt < 100; attempt++) {
        char *text = procfs_read(NULL, "/proc/%d/maps", tid);
        if (text && *text)
            return maps_parse(maps, text);
        if (!text && errno != ENOENT && errno != ESRCH)
            return error_system(errno, "cannot read /proc/%d/maps", tid);
        free(text);
        tid = procfs_live_thread(pid);
    }
    return error_new(PERCH_ERROR_EXITED, "process %d has exited", pid);
}

void maps_free(struct maps *maps)
{
    free(maps->items);
    free(maps->text);
    *maps = (struct maps){0};
}

static int compare_address(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct range *range = &((const struct mapping *)item)->range;
    return address < range->start ? -1 : address >= range->end;
}

const struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
    if (!maps->count)
        return NULL;
    return bsearch(&address, maps->items, maps->count, sizeof *maps->items, compare_address);
}

const struct mapping *maps_find_file_start(const struct maps *maps, uint64_t address)
{
    const struct mapping *inside = maps_find(maps, address);
    if (!inside || !inside->inode)
        return inside && strcmp(inside->path, "[vdso]") == 0 ? inside : NULL;
    /* In a small library several segments start in the file's first page: the lowest one counts. */
    const struct mapping *found = NULL;
    size_t last = (size_t)(inside - maps->items);
    for (size_t back = 0; back <= last && back < 64; back++) {
        const struct mapping *mapping = inside - back;
        bool same_file = mapping->inode == inside->inode;
        if (found && (!same_file || (mapping->offset == 0 && mapping->writable) ||
                      (mapping->offset != 0 && mapping->readable)))
            break;
        if (same_file && mapping->offset == 0 && mapping->readable)
            found = mapping;
    }
    return found;
}
