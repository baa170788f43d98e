#include "base/wait.h"

#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>

#define REPORT_INTERVAL (100 * MILLISECOND)

struct timeouts timeouts_of(uint32_t timeout_ms, perch_wait_fn *on_wait, void *context)
{
    struct timeouts timeouts = {2 * SECOND, 10 * SECOND, SECOND * 30 * 60, on_wait, context};
    if (timeout_ms) {
        timeouts.hook_ns = timeouts.step_ns = timeout_ms * MILLISECOND;
        timeouts.safe_point_ns = MIN(timeouts.safe_point_ns, timeouts.hook_ns);
    }
    return timeouts;
}

struct wait wait_begin(const struct timeouts *timeouts, uint64_t limit_ns, const char *what)
{
    return (struct wait){timeouts, what, now_ns(), limit_ns, REPORT_INTERVAL};
}

uint64_t wait_elapsed(const struct wait *wait)
{
    return now_ns() - wait->started;
}

perch_error *wait_check(struct wait *wait)
{
    uint64_t elapsed = wait_elapsed(wait);
    if (elapsed >= wait->limit_ns)
        return error_new(PERCH_ERROR_TIMEOUT, "timed out after %g s waiting for %s",
                         (double)wait->limit_ns / SECOND, wait->what);
    const struct timeouts *timeouts = wait->timeouts;
    if (!timeouts->on_wait || elapsed < wait->next_report)
        return NULL;
    wait->next_report = elapsed + REPORT_INTERVAL;
    if (timeouts->on_wait(timeouts->context, wait->what, elapsed / MILLISECOND))
        return NULL;
    return error_new(PERCH_ERROR_CANCELLED, "gave up waiting for %s", wait->what);
}

uint64_t wait_slice(const struct wait *wait)
{
    uint64_t elapsed = wait_elapsed(wait);
    return elapsed < wait->limit_ns ? MIN(wait->limit_ns - elapsed, REPORT_INTERVAL) : 1;
}

perch_error *wait_nap(struct wait *wait)
{
    perch_error *error = wait_check(wait);
    if (!error)
        sleep_ns(MIN(10 * MICROSECOND + wait_elapsed(wait) / 8, 20 * MILLISECOND));
    return error;
}

uint64_t clock_ns(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

uint64_t now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

uint64_t unix_time_ns(void)
{
    return clock_ns(CLOCK_REALTIME);
}

static struct timespec timespec_of(uint64_t duration)
{
    return (struct timespec){(time_t)(duration / SECOND), (long)(duration % SECOND)};
}

uint64_t thread_cpu_time_ns(void)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

void sleep_ns(uint64_t duration)
{
    struct timespec time = timespec_of(duration);
    nanosleep(&time, NULL);
}

void futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t duration)
{
    struct timespec time = timespec_of(duration);
    syscall(SYS_futex, word, FUTEX_WAIT, expected, duration ? &time : NULL);
}

void futex_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

perch_error *thread_start(pthread_t *thread, void *(*function)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, function, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure ? error_system(failure, "perch cannot start a thread of its own") : NULL;
}
