/* Why the kernel would not let us debug a process, or why it could not answer. */
#ifndef PERCH_PROCESS_ACCESS_H
#define PERCH_PROCESS_ACCESS_H

#include "base/error.h"
#include "process/process.h"

/* The name of our tracer threads. It tells a brief hold by another perch from a debugger's. */
#define TRACER_THREAD_NAME "perch-ptrace"

struct access_facts {
    struct task_status attacher, target;
    bool target_dumpable;
    bool same_user_namespace;
    int yama_scope; /* 0 without Yama */
};

NEVER_NULL perch_error *access_explain(pid_t pid, const struct access_facts *facts);

/* Gathers the facts after an EPERM or EACCES, and explains them. */
NEVER_NULL perch_error *access_explain_denial(pid_t pid, pid_t tid);

NEVER_NULL perch_error *access_explain_tracer(pid_t pid, pid_t tracer);
pid_t access_tracer_of(pid_t tid); /* 0 if it has none */
bool access_tracer_is_perch(pid_t tracer);

/* Fails if a debugger holds the thread. */
MUST_CHECK perch_error *access_check_untraced(const struct process *process);

/* Fails if the process is stopped or frozen, so that no code of ours could run in it. */
MUST_CHECK perch_error *access_check_runnable(pid_t pid, pid_t tid);

#endif
