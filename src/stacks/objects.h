/* The code of one process, as elfutils needs it: each ELF object is opened when first met. */
#ifndef PERCH_STACKS_OBJECTS_H
#define PERCH_STACKS_OBJECTS_H

#include "base/table.h"
#include "process/maps.h"

#include <elfutils/libdwfl.h>

struct named_range {
    struct range range;
    const char *name;
    int preference; /* among aliases */
};

struct object {
    struct range range;
    struct range code; /* other memory, such as JIT code, may lie in a gap of the whole range */
    uint64_t inode;
    char *library;       /* its file name */
    Dwfl_Module *module; /* NULL if it could not be read */
    struct named_range *symbols;
    size_t symbol_count;
    bool symbols_read;
};

struct objects {
    pid_t pid;
    struct maps maps;
    uint64_t maps_read_at;
    Dwfl *dwfl;
    Dwfl_Callbacks callbacks;
    char debug_folders[128], *debug_path;
    struct object *items;
    size_t count;
    uint64_t generation; /* changes when an address may have come to mean something else */
};

/* The struct must not move afterwards. */
void objects_init(struct objects *objects, pid_t pid);
void objects_free(struct objects *objects);

/* Reads the maps again if they are older than `age_ns`. Keeps them if the process has gone. */
void objects_refresh(struct objects *objects, uint64_t age_ns);

/* NULL for anonymous memory. Valid until the next call. */
struct object *objects_at(struct objects *objects, uint64_t address);

#endif
