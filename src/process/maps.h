/* A snapshot of a process's mappings. */
#ifndef PERCH_PROCESS_MAPS_H
#define PERCH_PROCESS_MAPS_H

#include "base/error.h"

struct mapping {
    struct range range;
    uint64_t offset, inode;
    bool readable, writable, executable, shared;
    bool deleted;
    const char *path; /* without " (deleted)"; empty for anonymous memory */
};

struct maps {
    struct mapping *items; /* in ascending order */
    size_t count;
    char *text;
};

/* Reads through any live thread of the process. */
MUST_CHECK perch_error *maps_read(struct maps *maps, pid_t pid);

/* Takes over `text`, and skips lines that make no sense. */
MUST_CHECK perch_error *maps_parse(struct maps *maps, char *text);
void maps_free(struct maps *maps);

const struct mapping *maps_find(const struct maps *maps, uint64_t address);

/* The mapping that holds the start of the file which is mapped at `address`. */
const struct mapping *maps_find_file_start(const struct maps *maps, uint64_t address);

#endif
