#include "session/watch.h"

#include <sys/wait.h>
#include <time.h>

static void *wait_for_report(void *argument)
{
    struct watch *watch = argument;
    static _Thread_local siginfo_t info;
    waitid(P_PID, (id_t)watch->tid, &info, WSTOPPED | WEXITED | WNOWAIT | __WALL);
    atomic_store(&watch->fired, true);
    watch_ring(watch);
    return NULL;
}

void watch_ring(struct watch *watch)
{
    atomic_fetch_add(&watch->bell, 1);
    futex_wake(&watch->bell);
}

void watch_sleep(struct watch *watch, pid_t tid, uint32_t seen, uint64_t duration)
{
    if (atomic_load(&watch->fired)) {
        watch_end(watch);
        return;
    }
    if (!watch->running) {
        watch->tid = tid;
        watch->running = error_discard(thread_start(&watch->thread, wait_for_report, watch));
    }
    futex_wait(&watch->bell, seen, watch->running ? duration : MIN(duration, 10 * MILLISECOND));
}

void watch_end(struct watch *watch)
{
    if (!watch->running)
        return;
    uint64_t soon = unix_time_ns() + 50 * MILLISECOND;
    struct timespec limit = {(time_t)(soon / SECOND), (long)(soon % SECOND)};
    /* The last resort, for a tracee that never stops. */
    if (pthread_timedjoin_np(watch->thread, NULL, &limit) != 0) {
        pthread_cancel(watch->thread);
        pthread_join(watch->thread, NULL);
    }
    watch->running = false;
    atomic_store(&watch->fired, false);
}
