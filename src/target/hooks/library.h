/*
 * The modules of this process. The list may be out of date at any time, so a module's memory is
 * read only inside libraries_hold, and only if it is then `present`.
 */
#ifndef PERCH_TARGET_HOOKS_LIBRARY_H
#define PERCH_TARGET_HOOKS_LIBRARY_H

#include "target/common/symbols.h"
#include "target/common/tool.h"

#pragma GCC visibility push(hidden)

struct library {
    uintptr_t bias, start, end;
    uintptr_t code_start, code_end; /* there may be holes between the segments */
    uintptr_t read_only_start, read_only_end;
    const ElfW(Phdr) * segments;
    size_t segment_count;
    const ElfW(Dyn) * dynamic;
    const char *path;
    const char *name;           /* library_name's answer, for one hold */
    const struct link_map *map; /* glibc's */
    bool is_program, is_perch_tool, present;

    /* These outlast an update of the list. */
    uint64_t serial;      /* changes if it may have been loaded anew */
    bool visited;         /* and then this is cleared */
    bool is_late;         /* it may have been loaded since the attach */
    bool is_new;          /* it certainly was, and so has no patches */
    bool watched;         /* the loader may yet write to its call slots */
    bool changed;         /* it has */
    uint64_t slot_check;  /* a checksum of those slots */
    bool has_guesses;     /* at lazy slots, which a change of its search order could make wrong */
    uint64_t scope_check; /* a checksum of that order */
    bool has_bare_loader; /* an import of dlopen or its kin may have no stub */

    /* For binding.c. */
    struct library *next_in_scope;
    struct dynamic_tables tables;
    bool in_scope, is_dependency;
};

struct libraries {
    struct library *items; /* in load order, the program first */
    size_t count, capacity;
    uint64_t loads, unloads; /* the loader's counts */
    uint64_t bare_loaders;   /* how often has_bare_loader has been set */
    uintptr_t page_size, vdso, loader;
    bool lacks_some; /* during a hold: the loader has more modules by now */
};

/* There is one process, and so one list. */
extern struct libraries libraries;

/* Starts with an empty list. Freeing the old one is up to libraries_close. */
void libraries_open(void);
void libraries_close(void);

/* With `look_at_slots`, also finds the watched modules that have changed. False without memory. */
bool libraries_update(bool look_at_slots);

/* Runs `work` while no module is being loaded or unloaded, and no other tool changes any. */
void libraries_hold(void (*work)(void *argument), void *argument);

struct library *libraries_at(const void *address);

/* Inside libraries_hold: the first such module, or NULL. */
const struct library *libraries_find(bool (*is_it)(const struct library *library));

static inline bool library_spans(const struct library *library, const void *address)
{
    return (uintptr_t)address >= library->start && (uintptr_t)address < library->end;
}

/* musl's loader is also its C library. */
static inline bool library_is_loader(const struct library *library)
{
    return library->start == libraries.loader;
}

/* Inside libraries_hold. Code may be there only to be run, or the program may have taken it away.
 */
bool library_code_is_readable(const void *code, size_t size);

const char *library_name(const struct library *library);

#pragma GCC visibility pop

#endif
