/* Waiting with a deadline, progress reports and a way to give up. */
#ifndef PERCH_BASE_WAIT_H
#define PERCH_BASE_WAIT_H

#include "base/error.h"

#include <pthread.h>
#include <stdatomic.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

struct timeouts {
    uint64_t safe_point_ns, step_ns, hook_ns;
    perch_wait_fn *on_wait;
    void *context;
};

/* The defaults, bounded by a caller's time-out unless that is 0. */
struct timeouts timeouts_of(uint32_t timeout_ms, perch_wait_fn *on_wait, void *context);

struct wait {
    const struct timeouts *timeouts;
    const char *what;
    uint64_t started, limit_ns, next_report;
};

struct wait wait_begin(const struct timeouts *timeouts, uint64_t limit_ns, const char *what);
uint64_t wait_elapsed(const struct wait *wait);

/* Fails with PERCH_ERROR_TIMEOUT or PERCH_ERROR_CANCELLED when the wait must end. */
MUST_CHECK perch_error *wait_check(struct wait *wait);

/* How long to block before the next wait_check. */
uint64_t wait_slice(const struct wait *wait);

/* wait_check, then a sleep that grows with the time waited: for states that only polling shows. */
MUST_CHECK perch_error *wait_nap(struct wait *wait);

uint64_t clock_ns(clockid_t clock); /* 0 if it cannot be read */
uint64_t now_ns(void);
uint64_t unix_time_ns(void);
uint64_t thread_cpu_time_ns(void);
void sleep_ns(uint64_t duration);

/* Futexes that also work on memory shared with another process. A duration of 0 has no limit. */
void futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t duration);
void futex_wake(_Atomic uint32_t *word);

/* Starts a thread that takes none of the calling program's signals. */
MUST_CHECK perch_error *thread_start(pthread_t *thread, void *(*function)(void *), void *argument);

#endif
