/* Naming an address in an ELF object. */
#ifndef PERCH_STACKS_SYMBOLS_H
#define PERCH_STACKS_SYMBOLS_H

#include "stacks/objects.h"

enum { DEEPEST_INLINING = 32 };

struct place {
    const char *symbol, *file; /* the file may be NULL */
    int line;
};

struct naming {
    struct place places[DEEPEST_INLINING]; /* innermost first; all but the last are inlined */
    size_t count;
    char unnamed[320];
};

/* Always gives at least one place. Code without a symbol is named by its function's offset. */
void symbols_name(struct object *object, uint64_t address, struct naming *naming);

#endif
