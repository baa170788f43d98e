/* The executable parts of an address space, in order and without overlap. */
#ifndef PERCH_STACKS_REGIONS_H
#define PERCH_STACKS_REGIONS_H

#include "stacks/location.h"

struct region {
    struct range range;
    struct elf_file *file; /* NULL for generated code */
    uint64_t bias;         /* an address in the process, less that in the file */
};

struct regions {
    struct region *items;
    size_t count;
};

const struct region *regions_find(const struct regions *regions, uint64_t address);

/* The index of the first region that ends after `address`. */
size_t regions_from(const struct regions *regions, uint64_t address);

bool regions_have_file_in(const struct regions *regions, struct range range);

/* Whatever lay in the range is cut away. */
void regions_put(struct regions *regions, struct region region);
void regions_cut(struct regions *regions, struct range range);

struct regions regions_copy(const struct regions *regions);

#endif
