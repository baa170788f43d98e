/* Which import slots a module's code reads for a function's address, and not just to call it. */
#ifndef PERCH_TARGET_HOOKS_ADDRESS_LOADS_H
#define PERCH_TARGET_HOOKS_ADDRESS_LOADS_H

#include "target/hooks/dynamic.h"

#pragma GCC visibility push(hidden)

/* Starts zeroed. */
struct address_loads {
    unsigned char *loaded; /* a byte for each slot from `low` to `high` */
    uintptr_t low, high;
};

/* The first call scans the module's code. In doubt, the answer is yes. */
bool address_loads_has(struct address_loads *loads, const struct library *library,
                       const struct slot *slot);
void address_loads_free(struct address_loads *loads);

#pragma GCC visibility pop

#endif
