/*
 * Keeps fork and our use of the loader apart. Both sides give up after a while, because the forking
 * thread may hold a lock that the loader, or a tool's constructor, is waiting for.
 */
#include "target/agent/agent.h"

enum { LONGEST_WAIT_MS = 2000 };

_Atomic uint32_t gate_forks;
static _Atomic uint32_t loads, installed;
static _Atomic long loading_thread, forking_thread;
static void (*forget_parent)(void);

/* The handlers stay for good, and a later seccomp filter may forbid any system call. */
static long this_thread(void)
{
    return (long)LIBC->errno_location();
}

static void leave(_Atomic uint32_t *counter, const _Atomic uint32_t *others)
{
    /* musl can run the handler after a fork that began before it was registered. */
    for (uint32_t count = *counter;
         count && !atomic_compare_exchange_weak(counter, &count, count - 1);)
        continue;
    if (atomic_load(others) || counter == &loads)
        wake_all(counter);
}

static bool await_zero(_Atomic uint32_t *counter, uint64_t deadline)
{
    for (uint32_t seen; (seen = atomic_load(counter));)
        if (!sleep_on(counter, seen, deadline))
            return false;
    return true;
}

static void before_fork(void)
{
    uint64_t deadline = 0;
    forking_thread = this_thread();
    for (bool patient = true;;) {
        atomic_fetch_add(&gate_forks, 1);
        if (!patient || !atomic_load(&loads) || loading_thread == this_thread())
            return;
        leave(&gate_forks, &loads);
        deadline = deadline ? deadline : deadline_in(LONGEST_WAIT_MS);
        patient = await_zero(&loads, deadline);
    }
}

static void after_fork_in_parent(void)
{
    forking_thread = 0;
    leave(&gate_forks, &loads);
}

static void after_fork_in_child(void)
{
    gate_forks = loads = 0;
    forget_parent();
}

void gate_install(void (*in_child)(void))
{
    enum { NO, UNDER_WAY, YES };
    uint32_t state = NO;
    if (atomic_compare_exchange_strong(&installed, &state, UNDER_WAY)) {
        forget_parent = in_child;
        installed =
            LIBC->atfork(before_fork, after_fork_in_parent, after_fork_in_child, NULL) ? NO : YES;
        wake_all(&installed);
    } else if (state == UNDER_WAY) {
        await_change(&installed, UNDER_WAY, LONGEST_WAIT_MS);
    }
}

void gate_hold_forks(void)
{
    long self = this_thread();
    loading_thread = self;
    atomic_fetch_add(&loads, 1);
    /* A fork handler of the program's may come here through a hook. */
    if (atomic_load(&gate_forks) && forking_thread != self)
        await_zero(&gate_forks, deadline_in(LONGEST_WAIT_MS));
}

void gate_allow_forks(void)
{
    leave(&loads, &gate_forks);
}
