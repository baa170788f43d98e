/* A thread's seccomp policy. perch obeys it, and never suspends it. */
#ifndef PERCH_SESSION_SANDBOX_H
#define PERCH_SESSION_SANDBOX_H

#include "process/bpf.h"
#include "session/tracee.h"

#include <sys/syscall.h>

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

/* Parts of a needed_call's initialiser. */
#define NEEDS(call) .name = #call, .number = SYS_##call
#define TRIES(call) NEEDS(call), .may_fail = true
#define WITH(index, value) .known = 1 << (index), .arguments = {[index] = (value)}
#define MAPS(protection, flags) NEEDS(mmap), .known = 0xc, .arguments = {0, 0, protection, flags}

/* Reads the filters of a stopped thread, unless done before. Fails if they cannot be trusted. */
MUST_CHECK perch_error *sandbox_examine(struct sandbox *sandbox, const struct tracee *tracee,
                                        const struct task_status *status, bool allow_unreadable);

MUST_CHECK perch_error *sandbox_check(const struct sandbox *sandbox,
                                      const struct needed_call *calls, size_t count);

void sandbox_free(struct sandbox *sandbox);

#endif
