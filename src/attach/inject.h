/* Starting an agent thread in the target. */
#ifndef PERCH_ATTACH_INJECT_H
#define PERCH_ATTACH_INJECT_H

#include "session/borrow.h"
#include "wire/control.h"

struct injection {
    size_t shared_size;
    bool allow_seccomp;
    bool dry_run; /* find a thread and check its sandbox, but start nothing */
    const struct needed_call *extra_calls; /* what the tool itself will need */
    size_t extra_call_count;
    struct borrow *held; /* a thread that the caller has stopped already, and keeps */

    struct ticket ticket; /* out */
    pid_t agent_tid;      /* out: in our pid namespace */
    uint64_t pause_ns;    /* out */
};

/* The new thread waits two seconds for a request, and then leaves. */
MUST_CHECK perch_error *inject_agent(struct target *target, const struct timeouts *timeouts,
                                     struct injection *injection);

#endif
