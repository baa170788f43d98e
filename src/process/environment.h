/* Another process's environment. */
#ifndef PERCH_PROCESS_ENVIRONMENT_H
#define PERCH_PROCESS_ENVIRONMENT_H

#include "process/procfs.h"

struct environment {
    char *block; /* NULL if it cannot be read */
    size_t length;
    bool was_wiped; /* by a new title, so it may lack what the process was started with */
};

/* The one that it was started with, as far as that can be found. Free the block. */
struct environment environment_read(pid_t pid);

const char *environment_get(const struct environment *environment, const char *name);

#endif
