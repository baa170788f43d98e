/* The names that a JIT compiler writes to /tmp/perf-PID.map: "START SIZE NAME", in hexadecimal. */
#ifndef PERCH_STACKS_JIT_MAP_H
#define PERCH_STACKS_JIT_MAP_H

#include "stacks/objects.h"

struct jit_map {
    struct named_range *entries;
    size_t count;
    off_t bytes_read;
    uint64_t read_at;
};

/* Reads what has been added to the file, at most every 5 ms. NULL if the address has no name. */
const char *jit_map_find(struct jit_map *map, pid_t pid, uint64_t address);

/* Takes one line, which it changes. Ignores one that makes no sense. */
void jit_map_add_line(struct jit_map *map, char *line);
void jit_map_free(struct jit_map *map);

#endif
