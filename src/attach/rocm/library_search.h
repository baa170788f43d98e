/* Finding a library where the target's loader would look for it. */
#ifndef PERCH_ATTACH_ROCM_LIBRARY_SEARCH_H
#define PERCH_ATTACH_ROCM_LIBRARY_SEARCH_H

#include "process/target.h"

#include <limits.h>

/* A library that asks for another, and so has a say in where that is looked for. */
struct requester {
    const struct image *image;
    const char *path;
    const struct requester *parent; /* the library that asked for this one, or NULL */
};

enum search_result {
    LIBRARY_FOUND,
    LIBRARY_MISSING,
    LIBRARY_UNKNOWN, /* not found, but the loader has places to look that perch cannot see */
};

/* `name` is as dlopen takes it. `path` is as the target would open it. */
enum search_result library_search(const struct target *target, const struct requester *requester,
                                  const char *name, char path[PATH_MAX]);

#endif
