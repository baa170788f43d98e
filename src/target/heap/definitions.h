/*
 * Which definition each hook serves. A hook stays with its function for as long as that is loaded,
 * since the program may have kept the hook's address. All of this runs inside libraries_hold.
 */
#ifndef PERCH_TARGET_HEAP_DEFINITIONS_H
#define PERCH_TARGET_HEAP_DEFINITIONS_H

#include "target/heap/hooks.h"
#include "target/hooks/imports.h"

#pragma GCC visibility push(hidden)

/* FUNCTION_COUNT if no hook has that name. */
size_t index_of(const char *name);

static inline bool has_malloc(const struct library *library)
{
    return library_defines(library, "malloc");
}

/* No standard reserves these two names, so a library may mean something else by them. */
static inline bool is_stranger(size_t index, const struct library *definer)
{
    return (index == INDEX_mremap || index == INDEX_mmap64) && !library_defines(definer, "mmap");
}

/* These give the program's choices first call on the hooks. `first` is the first with a malloc. */
void definitions_take_allocator(const struct library *first);
void definitions_take_mappings(void);

/* A module ahead of the allocator may wrap only free, as to wipe each block. */
bool leads_to_wrapped_free(const struct import *import);

/* Whether the import's hook serves its target, or is free to. */
bool definitions_can_hook(const struct import *import);

/* See struct import_client. */
void *definitions_hook(const struct import *import);
void *definitions_original_of(void *value);
const char *definitions_name_of(void *value);

#pragma GCC visibility pop

#endif
