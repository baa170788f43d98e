/* The symbols that an ELF object needs from others. */
#ifndef PERCH_PROCESS_IMAGE_IMPORTS_H
#define PERCH_PROCESS_IMAGE_IMPORTS_H

#include "process/image.h"

struct image_import {
    uint64_t next; /* the symbol to go on from; 0 at first */
    char name[4096];
    char version[128]; /* empty if any will do */
};

/* Moves on to the next undefined symbol that is not weak. False at the end. */
bool image_next_import(const struct image *image, struct image_import *import);

/* Whether the loader would bind the import to this object. */
bool image_satisfies(const struct image *image, const struct image_import *import);

#endif
