#include "stacks/perf_map.h"

#include "base/wait.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <time.h>

#define LARGEST_MAP (512 * MIB)

/* A symbol is in the bucket of its start, on the first level whose buckets are at least as wide. */
enum { LEVELS = 10, FIRST_LEVEL_BITS = 8, LEVEL_BITS = 4 };

static unsigned bucket_bits(unsigned level)
{
    return FIRST_LEVEL_BITS + level * LEVEL_BITS;
}

static void add_symbol(struct jit_symbols *symbols, struct range range, const char *name,
                       uint64_t written_ns)
{
    unsigned level = 0;
    while (level < LEVELS && (range.end - range.start) >> bucket_bits(level))
        level++;
    if (level == LEVELS)
        return;
    struct entry *bucket =
        table_add(&symbols->buckets, table_key(level, range.start >> bucket_bits(level)));
    *MUST_APPEND(symbols->items, symbols->count) =
        (struct jit_symbol){range, must_have(strndup(name, KIB)), written_ns, bucket->value, NULL};
    bucket->value = symbols->count;
    symbols->levels |= 1U << level;
}

void perf_map_add_line(struct perf_map *map, char *line, uint64_t written_ns)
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
        add_symbol(&map->current, (struct range){start, start + size}, at, written_ns);
}

static bool is_better(const struct jit_symbol *symbol, const struct jit_symbol *best,
                      uint64_t time_ns)
{
    if (!best)
        return true;
    bool in_time = symbol->written_ns <= time_ns;
    if (in_time != (best->written_ns <= time_ns))
        return in_time;
    return in_time ? symbol > best : symbol < best;
}

static struct jit_symbol *find_symbol(const struct jit_symbols *symbols, uint64_t address,
                                      uint64_t time_ns)
{
    struct jit_symbol *best = NULL;
    /* A symbol may reach from its own bucket into the next. */
    for (unsigned i = 0; i < 2 * LEVELS; i++) {
        unsigned level = i / 2;
        if (!(symbols->levels >> level & 1))
            continue;
        const struct entry *bucket = table_find(
            &symbols->buckets, table_key(level, (address >> bucket_bits(level)) - i % 2));
        for (size_t at = bucket ? bucket->value : 0; at; at = symbols->items[at - 1].next) {
            struct jit_symbol *symbol = &symbols->items[at - 1];
            if (!range_has(symbol->range, address))
                continue;
            if (is_better(symbol, best, time_ns))
                best = symbol;
            if (symbol->written_ns <= time_ns)
                break; /* the rest are older */
        }
    }
    return best;
}

struct jit_symbol *perf_map_find(const struct perf_map *map, uint64_t address, uint64_t time_ns)
{
    struct jit_symbol *symbol =
        time_ns < map->rewritten_ns ? find_symbol(&map->previous, address, time_ns) : NULL;
    return symbol ? symbol : find_symbol(&map->current, address, time_ns);
}

static void free_symbols(struct jit_symbols *symbols)
{
    for (size_t i = 0; i < symbols->count; i++)
        free(symbols->items[i].name);
    free(symbols->items);
    table_free(&symbols->buckets);
    *symbols = (struct jit_symbols){0};
}

void perf_map_free(struct perf_map *map)
{
    free_symbols(&map->current);
    free_symbols(&map->previous);
}

static uint64_t hash_tail(int fd, off_t end)
{
    char bytes[64 * KIB];
    size_t size = MIN(sizeof bytes, (size_t)end);
    ssize_t got = pread(fd, bytes, size, end - (off_t)size);
    return hash_bytes(HASH_SEED, bytes, got > 0 ? (size_t)got : 0);
}

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec);
}

/* Lines have no time of their own, so they get that of the file's last change. */
static uint64_t time_of_change(const struct perf_map *map, const struct stat *status,
                               uint64_t now_ns)
{
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    uint64_t age = (uint64_t)nanoseconds(wall) - (uint64_t)nanoseconds(status->st_mtim);
    return now_ns - MIN((int64_t)age < 0 ? 0 : age, now_ns - MIN(map->read_ns, now_ns));
}

static void read_lines(struct perf_map *map, FILE *file, uint64_t written_ns)
{
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    fseeko(file, map->bytes_read, SEEK_SET);
    for (ssize_t length;
         map->bytes_read < (off_t)LARGEST_MAP && (length = getline(&line, &capacity, file)) > 0;) {
        bool whole = line[length - 1] == '\n';
        perf_map_add_line(map, line, written_ns);
        /* A last line without its newline may be half written, so it is read again next time. */
        if (!whole)
            break;
        map->bytes_read += length;
    }
    map->tail_hash = hash_tail(fileno(file), map->bytes_read);
}

static void read_changes(struct perf_map *map, FILE *file, const struct stat *status,
                         uint64_t now_ns)
{
    uint64_t written_ns = time_of_change(map, status, now_ns);
    bool has_grown = status->st_ino == map->status.st_ino &&
                     status->st_size > map->status.st_size &&
                     hash_tail(fileno(file), map->bytes_read) == map->tail_hash;
    if (!has_grown && map->current.count) {
        free_symbols(&map->previous);
        map->previous = map->current;
        map->current = (struct jit_symbols){0};
        map->rewritten_ns = written_ns;
    }
    if (!has_grown)
        map->bytes_read = 0;
    read_lines(map, file, written_ns);
    map->status = *status;
}

bool perf_map_update(struct perf_map *map, const char *path, uid_t owner, uint64_t now_ns)
{
    struct stat status;
    bool changed = lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
                   (status.st_ino != map->status.st_ino || status.st_size != map->status.st_size ||
                    nanoseconds(status.st_mtim) != nanoseconds(map->status.st_mtim));
    int fd = changed ? open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK) : -1;
    /* /tmp is anybody's, so the file counts only if it is the process's own, or root's. */
    bool usable = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
                  (size_t)status.st_size <= LARGEST_MAP &&
                  (!status.st_uid || status.st_uid == owner);
    FILE *file = usable ? fdopen(fd, "r") : NULL;
    if (file) {
        read_changes(map, file, &status, now_ns);
        fclose(file);
    } else {
        close_variable(&fd);
    }
    map->read_ns = now_ns;
    return file != NULL;
}
