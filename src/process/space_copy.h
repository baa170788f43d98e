/* A space that serves one range from a copy, and passes other reads on. */
#ifndef PERCH_PROCESS_SPACE_COPY_H
#define PERCH_PROCESS_SPACE_COPY_H

#include "process/space.h"

struct space_copy {
    struct space space;
    const struct space *source;
    struct range range;
    unsigned char *bytes;
};

/* The copy is empty if the range is large, or if memory ran out. */
void space_copy_take(struct space_copy *copy, const struct space *source, struct range range);
void space_copy_free(struct space_copy *copy);

#endif
