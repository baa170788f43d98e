/*
 * Tells, on any thread and without a lock, whether a module's search order may have changed. That
 * takes a dlopen with RTLD_GLOBAL, which lengthens the global scope, or an unload.
 */
#ifndef PERCH_TARGET_HOOKS_SCOPE_EPOCH_H
#define PERCH_TARGET_HOOKS_SCOPE_EPOCH_H

#include "target/hooks/library.h"

#pragma GCC visibility push(hidden)

/* glibc's r_scope_elem. */
struct scope {
    const struct link_map *const *maps;
    unsigned count;
};

/* Inside libraries_hold, after loader_lock_find_owners. */
void scope_epoch_find(void);

/* No value comes twice. It is 0 throughout if the loader's counts were not found. */
uint64_t scope_epoch(void);

/*
 * Inside libraries_hold: orders the modules as the program's lookups do, and the local ones last.
 * The loader's list would not do, as a filter changes that.
 */
size_t scope_place(const struct library *library);
const struct library *scope_definer_of(const char *name, const char *version);

/* The latest epoch for which the agent has checked all its guesses at lazy bindings. */
extern _Atomic uint64_t scope_epoch_checked;

#pragma GCC visibility pop

#endif
