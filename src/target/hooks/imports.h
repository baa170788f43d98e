/*
 * Redirects the imports of every module, including those that are loaded later: at the program's
 * next dlsym, which is how it reaches a new library, or else at the agent's next tick.
 */
#ifndef PERCH_TARGET_HOOKS_IMPORTS_H
#define PERCH_TARGET_HOOKS_IMPORTS_H

#include "target/hooks/library.h"

#pragma GCC visibility push(hidden)

struct import {
    const char *name;
    void *target;
    const struct library *importer;
    const struct library *definer; /* NULL if unknown */
};

struct import_client {
    /* A first filter, before the import is resolved. */
    bool (*wants_name)(const char *name);
    bool (*wants)(const struct import *import);
    /* These two never run concurrently. A NULL hook leaves the import alone. */
    void *(*hook_for)(const struct import *import);
    void (*passed_over)(const struct import *import, enum verdict why);
    /* The function behind a hook, or NULL if the value is no hook of the client's. */
    void *(*original_of)(void *value);
    /*
     * Leave alone what could change the program's behaviour: a slot that it reads for a function's
     * address, and a lazy one that the loader might bind otherwise than we would.
     */
    bool cautious;
};

/* False if memory ran out. */
bool imports_hook(const struct import_client *client);
void imports_unhook(void);

/* Called by lookup_hook. Returns the real dlsym. */
void *imports_before_lookup(void);

#pragma GCC visibility pop

#endif
