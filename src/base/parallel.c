#include "base/parallel.h"

#include "base/wait.h"

#include <sched.h>

enum { MOST_THREADS = 64 };

/* A worker that takes longer than this is waiting for a tool, and leaves its processor free. */
#define STALL_TIME (20 * MILLISECOND)

struct pool {
    void (*work)(void *context, size_t index);
    void *context;
    uint32_t count;
    _Atomic uint32_t next, finished;
};

static void *work_off(void *argument)
{
    struct pool *pool = argument;
    for (uint32_t index; (index = atomic_fetch_add(&pool->next, 1)) < pool->count;) {
        pool->work(pool->context, index);
        if (atomic_fetch_add(&pool->finished, 1) + 1 == pool->count)
            futex_wake(&pool->finished);
    }
    return NULL;
}

/* More busy workers than processors would only lengthen each target's pause. */
void run_in_parallel(size_t count, void (*work)(void *context, size_t index), void *context)
{
    struct pool pool = {.work = work, .context = context, .count = (uint32_t)count};
    pthread_t threads[MOST_THREADS];
    cpu_set_t processors;
    size_t started = 0;
    size_t wanted = sched_getaffinity(0, sizeof processors, &processors) == 0
                        ? (size_t)CPU_COUNT(&processors)
                        : MOST_THREADS;
    while (count > 1 && atomic_load(&pool.next) < count) {
        while (started < MIN(MIN(wanted, count), MOST_THREADS) &&
               error_discard(thread_start(&threads[started], work_off, &pool)))
            started++;
        if (!started || started == MOST_THREADS)
            break;
        uint32_t finished = atomic_load(&pool.finished);
        if (finished < count)
            futex_wait(&pool.finished, finished, STALL_TIME);
        if (atomic_load(&pool.finished) == finished)
            wanted = 2 * started;
    }
    work_off(&pool);
    while (started)
        pthread_join(threads[--started], NULL);
}
