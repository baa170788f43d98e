/* A thread's seccomp policy. perch obeys it, and never suspends it. */
#ifndef PERCH_SESSION_SANDBOX_H
#define PERCH_SESSION_SANDBOX_H

#include "process/bpf.h"
#include "session/tracee.h"

struct sandbox {
    pid_t pid;
    bool examined;
    struct sock_fprog *filters; /* none if the thread has none, or if they are taken on trust */
    size_t count;
};

struct needed_call {
    const char *name;
    long number;
    bool may_fail;  /* an errno does no harm */
    unsigned known; /* as in struct bpf_call */
    uint64_t arguments[6];
};

/* Reads the filters of a stopped thread, unless done before. Fails if they cannot be trusted. */
MUST_CHECK perch_error *sandbox_examine(struct sandbox *sandbox, const struct tracee *tracee,
                                        const struct task_status *status, bool allow_unreadable);

MUST_CHECK perch_error *sandbox_check(const struct sandbox *sandbox,
                                      const struct needed_call *calls, size_t count);

void sandbox_free(struct sandbox *sandbox);

#endif
