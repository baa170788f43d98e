#include "session/sandbox.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>

/* The kernel's limit of 32,768 instructions leaves room for no more. */
enum { MOST_FILTERS = 8192 };

static bool read_filters(struct sandbox *sandbox, pid_t tid)
{
    for (size_t index = 0; index < MOST_FILTERS; index++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, NULL);
        if (length <= 0)
            return errno == ENOENT && index > 0;
        struct sock_fprog *program = APPEND(sandbox->filters, sandbox->count);
        /* Another thread can add a filter meanwhile, so leave room for the longest. */
        if (!program || !(program->filter = calloc(BPF_MAXINSNS, sizeof *program->filter)))
            return false;
        length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, program->filter);
        if (length <= 0)
            return false;
        program->len = (unsigned short)length;
    }
    return false;
}

/*
 * Whether perch and the thread seem to have the same filter, as in one container. perch makes the
 * same calls itself, so that filter allows them.
 */
static bool shares_our_filter(pid_t tid, const struct task_status *theirs)
{
    struct task_status ours;
    return procfs_status(gettid(), &ours) && ours.seccomp_mode == theirs->seccomp_mode &&
           ours.seccomp_filters == theirs->seccomp_filters && procfs_shares_namespace(tid, "pid") &&
           procfs_shares_namespace(tid, "mnt");
}

perch_error *sandbox_examine(struct sandbox *sandbox, const struct tracee *tracee,
                             const struct task_status *status, bool allow_unreadable)
{
    pid_t pid = sandbox->pid = tracee->process->pid;
    if (sandbox->examined || status->seccomp_mode == SECCOMP_MODE_DISABLED)
        return NULL;
    if (status->seccomp_mode == SECCOMP_MODE_STRICT)
        return error_new(PERCH_ERROR_SECCOMP,
                         "thread %d of process %d is in strict seccomp mode, which kills it for "
                         "any system call that perch needs",
                         tracee->tid, pid);
    if (!read_filters(sandbox, tracee->tid)) {
        sandbox_free(sandbox);
        const char *setting = secure_getenv("PERCH_ALLOW_SECCOMP");
        if (!allow_unreadable && !(setting && strcmp(setting, "1") == 0) &&
            !shares_our_filter(tracee->tid, status))
            return error_new(PERCH_ERROR_SECCOMP,
                             "process %d has a seccomp filter that perch may not read, and that "
                             "might kill it; run perch as root outside any sandbox, or pass "
                             "--allow-seccomp (PERCH_ALLOW_SECCOMP=1) if the filter lets it start "
                             "threads and load libraries",
                             pid);
    }
    sandbox->examined = true;
    return NULL;
}

static uint32_t worst_action(const struct sandbox *sandbox, const struct needed_call *needed)
{
    struct bpf_call call = {ARCH_AUDIT, needed->number, {0}, needed->known};
    memcpy(call.arguments, needed->arguments, sizeof call.arguments);
    uint32_t worst = SECCOMP_RET_ALLOW;
    for (size_t i = 0; i < sandbox->count; i++)
        worst = bpf_harsher(
            worst, bpf_worst_action(sandbox->filters[i].filter, sandbox->filters[i].len, &call));
    return worst & SECCOMP_RET_ACTION_FULL;
}

perch_error *sandbox_check(const struct sandbox *sandbox, const struct needed_call *calls,
                           size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t action = worst_action(sandbox, &calls[i]);
        bool fails = action == SECCOMP_RET_ERRNO || action == SECCOMP_RET_TRACE;
        if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ||
            (fails && calls[i].may_fail))
            continue;
        return error_new(PERCH_ERROR_SECCOMP,
                         "the seccomp filter of process %d %s %s, which perch needs; allow that "
                         "call in the program's policy, or use `perch cpu`, which loads nothing",
                         sandbox->pid, fails ? "denies" : "would kill or trap it for",
                         calls[i].name);
    }
    return NULL;
}

void sandbox_free(struct sandbox *sandbox)
{
    for (size_t i = 0; i < sandbox->count; i++)
        free(sandbox->filters[i].filter);
    free(sandbox->filters);
    *sandbox = (struct sandbox){.pid = sandbox->pid};
}
