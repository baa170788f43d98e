/* Starting a command, and holding it between its loader's work and its own first instruction. */
#ifndef PERCH_ATTACH_LAUNCH_H
#define PERCH_ATTACH_LAUNCH_H

#include "session/borrow.h"

struct launch {
    pid_t pid;
    const char *name;
    struct timeouts timeouts;
    struct target target;
    struct borrow *borrow; /* for attach_extras.held */
    uint64_t entry_slot;   /* in the auxiliary vector */
    int go[2], report[2];
};

/* `prepare` runs in the child before its exec. The struct must not move afterwards. */
MUST_CHECK perch_error *launch_start(struct launch *launch, char *const *command,
                                     void (*prepare)(void));

/* Lets the command begin, or kills it before it has. The caller still has to wait for it. */
MUST_CHECK perch_error *launch_release(struct launch *launch, bool run);

#endif
