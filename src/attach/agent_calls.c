#include "attach/agent_calls.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define THREAD_FLAGS                                                                               \
    (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |            \
     CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

/* The calls of pthread_create, malloc, dlopen and the agent itself. */
static const struct needed_call agent_calls[] = {
    {NEEDS(clone), WITH(0, THREAD_FLAGS)},
    {TRIES(clone3)},
    {TRIES(set_robust_list)},
    {TRIES(rseq)},
    {NEEDS(rt_sigprocmask)},
    {TRIES(rt_sigaction)},
    {TRIES(rt_sigpending)},
    {NEEDS(exit)},
    {NEEDS(gettid)},
    {TRIES(ppoll)},
    {NEEDS(clock_gettime)},
    {NEEDS(futex), WITH(1, FUTEX_WAIT_BITSET)},
    {NEEDS(futex), WITH(1, FUTEX_WAKE)},
    {NEEDS(futex), WITH(1, FUTEX_WAIT_PRIVATE)},
    {NEEDS(futex), WITH(1, FUTEX_WAKE_PRIVATE)},
    {MAPS(PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK)},
    {MAPS(PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)},
    {MAPS(PROT_READ | PROT_WRITE, MAP_SHARED)},
    {MAPS(PROT_READ, MAP_PRIVATE | MAP_DENYWRITE)},
    {MAPS(PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE)},
    {MAPS(PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS)},
    {NEEDS(mprotect), WITH(2, PROT_READ)},
    {NEEDS(mprotect), WITH(2, PROT_READ | PROT_WRITE)},
    {TRIES(mremap)},
    {TRIES(brk)},
    {TRIES(madvise), WITH(2, MADV_DONTNEED)},
    {TRIES(madvise), WITH(2, MADV_DONTFORK)},
    {TRIES(madvise), WITH(2, MADV_DONTDUMP)},
    {TRIES(prctl), WITH(0, PR_SET_NAME)},
    {TRIES(getrandom)},
    {TRIES(sched_getaffinity)},
    {NEEDS(memfd_create)},
    {NEEDS(ftruncate)},
    {NEEDS(fcntl), WITH(1, F_ADD_SEALS)},
    {NEEDS(pwrite64)},
    {NEEDS(fstat)},
    {NEEDS(newfstatat)},
    {NEEDS(close)},
    {TRIES(readlinkat)},
    {NEEDS(openat), WITH(2, O_RDONLY | O_CLOEXEC)},
    {NEEDS(read)},
    {NEEDS(pread64)},
};

static const struct needed_call musl_calls[] = {
    {NEEDS(clone), WITH(0, THREAD_FLAGS | CLONE_DETACHED)},
    {TRIES(membarrier)},
    {TRIES(fcntl), WITH(1, F_SETFD)},
#ifdef SYS_open
    {NEEDS(open)},
#endif
};

perch_error *agent_calls_check(const struct sandbox *sandbox, enum libc_kind libc, bool uses_rseq)
{
    /* If rseq worked for the first thread, glibc aborts when it fails for another. */
    static const struct needed_call rseq = {NEEDS(rseq)};
    perch_error *error = sandbox_check(sandbox, agent_calls, COUNT_OF(agent_calls));
    if (!error && libc == LIBC_MUSL)
        error = sandbox_check(sandbox, musl_calls, COUNT_OF(musl_calls));
    return error || !uses_rseq ? error : sandbox_check(sandbox, &rseq, 1);
}
