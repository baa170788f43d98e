/* An ELF object as the loader sees it: program headers, dynamic section and dynamic symbols. */
#ifndef PERCH_PROCESS_IMAGE_H
#define PERCH_PROCESS_IMAGE_H

#include "process/space.h"

#include <elf.h>

struct image {
    const struct space *space;
    uint64_t bias;
    struct range extent, code, dynamic;
    struct range notes[4];
    uint64_t unwind_index; /* .eh_frame_hdr */
    bool has_interpreter;
    /* From the dynamic section; 0 where absent. */
    uint64_t strings, symbols, gnu_hash, sysv_hash, versions, version_definitions, debug;
    uint64_t version_needs, soname;
};

struct symbol {
    uint64_t address, size;
    unsigned type; /* STT_ */
};

/* Reads the object whose ELF header is at `header`. Every length in it is checked or bounded. */
bool image_open(struct image *image, const struct space *space, uint64_t header);

/* Finds a symbol that the object defines. With no `version`, finds the default one. */
bool image_find(const struct image *image, const char *name, const char *version,
                struct symbol *symbol);

/* Where most of what image_find reads lies. */
struct range image_symbol_tables(const struct image *image);

/* The string of the dynamic section's `index`th entry with this tag, such as DT_NEEDED. */
bool image_dynamic_string(const struct image *image, int64_t tag, size_t index, char *buffer,
                          size_t size);

bool image_has_soname(const struct image *image, const char *name);

/* A hash of the GNU build ID, or 0 if there is none. */
uint64_t image_build_hash(const struct image *image);

#endif
