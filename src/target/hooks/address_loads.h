/* Which import slots a module's code reads for a function's address, and not just to call it. */
#ifndef PERCH_TARGET_HOOKS_ADDRESS_LOADS_H
#define PERCH_TARGET_HOOKS_ADDRESS_LOADS_H

#include "target/hooks/dynamic.h"

#pragma GCC visibility push(hidden)

/* Starts zeroed. */
struct address_loads {
    unsigned char *uses; /* a byte for each slot from `low` to `high` */
    uintptr_t low, high;
    uintptr_t table;    /* the module's global offset table */
    bool may_lack_some; /* the scan had to read code that may be patched */
};

/* The first call scans the module's code. In doubt the answer is yes, but see `may_lack_some`. */
bool address_loads_has(struct address_loads *loads, const struct library *library,
                       const struct slot *slot);
void address_loads_free(struct address_loads *loads);

/* Closes the file that is being scanned, if any, as a forked child must. False if there is none. */
bool address_loads_close_file(void);

#pragma GCC visibility pop

#endif
