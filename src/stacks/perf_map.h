/* The names that a JIT compiler writes to /tmp/perf-PID.map: "START SIZE NAME", in hexadecimal. */
#ifndef PERCH_STACKS_PERF_MAP_H
#define PERCH_STACKS_PERF_MAP_H

#include "base/table.h"
#include "stacks/location.h"

#include <sys/stat.h>

struct jit_symbol {
    struct range range;
    char *name;
    uint64_t written_ns;
    size_t next;                     /* in its bucket, plus one */
    const struct location *location; /* for the caller to keep */
};

struct jit_symbols {
    struct jit_symbol *items; /* in the file's order */
    size_t count;
    struct table buckets;
    uint32_t levels; /* a bit for each size of bucket in use */
};

struct perf_map {
    struct jit_symbols current;
    struct jit_symbols previous; /* from before the file was last rewritten */
    uint64_t rewritten_ns, read_ns;
    struct stat status;
    off_t bytes_read;
    uint64_t tail_hash; /* of the last bytes read, which stay as they are if the file only grows */
};

/* Reads what is new, if the file is `owner`'s or root's. Returns whether there was anything. */
bool perf_map_update(struct perf_map *map, const char *path, uid_t owner, uint64_t now_ns);

/* What lay at the address at that time, or else the first thing to be named there since. */
struct jit_symbol *perf_map_find(const struct perf_map *map, uint64_t address, uint64_t time_ns);

/* Takes one line, which it changes. Ignores one that makes no sense. */
void perf_map_add_line(struct perf_map *map, char *line, uint64_t written_ns);
void perf_map_free(struct perf_map *map);

#endif
