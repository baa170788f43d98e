/*
 * Names locations. It needs nothing of their process, so it can run after that has gone, and on
 * a thread other than the store's. Most calls take microseconds, but the first in a file or in a
 * compilation unit reads its tables, and may wait for a debuginfod server.
 */
#ifndef PERCH_STACKS_NAMER_H
#define PERCH_STACKS_NAMER_H

#include "stacks/location.h"

enum { MOST_INLINED = 32 };

struct source_place {
    const char *symbol; /* mangled, without a version; never NULL */
    const char *file;   /* NULL if unknown */
    int line;
};

/* Its text comes from the target uncleaned, and is valid until the namer's next call. */
struct location_name {
    const char *library;  /* the file's name, "[jit]", or "" */
    const char *path;     /* as the target knows it, or "" */
    const char *build_id; /* in hexadecimal, or "" */
    uint64_t offset;      /* in the file */
    /* For the recording's notes: why this file's names are poorer than they could be, or NULL. */
    const char *caveat;
    bool is_python;
    size_t count;                             /* at least 1 */
    struct source_place places[MOST_INLINED]; /* innermost first; all but the last are inlined */
};

struct namer;

/* One for each store. */
struct namer *namer_new(void);
void namer_free(struct namer *namer);

/* It does not remember the answer, so ask once for each location. */
void namer_name(struct namer *namer, const struct location *location, struct location_name *name);

#endif
