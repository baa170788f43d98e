#include "session/tracer.h"

#include "process/access.h"

#include <sys/prctl.h>

enum { IDLE, BUSY, RETIRED };

/*
 * Between jobs, a running tracee's signals are passed on at once. Returns false if it has died: it
 * may not be ready to be reaped, and then only our exit keeps its parent from waiting for good.
 */
static bool idle_until_job(struct tracer *tracer)
{
    struct tracee *tracee = &tracer->tracee;
    for (bool fresh = true;; fresh = false) {
        uint32_t bell = atomic_load(&tracee->watch.bell);
        if (atomic_load(&tracer->state) == BUSY)
            return true;
        if (!fresh)
            tracee_tend(tracee);
        if (tracee->state == TRACEE_FREE)
            return !atomic_compare_exchange_strong(&tracer->state, &(uint32_t){IDLE}, RETIRED);
        if (fresh)
            futex_wait(&tracee->watch.bell, bell, 5 * MILLISECOND);
        else if (tracee->state == TRACEE_RUNNING)
            watch_sleep(&tracee->watch, tracee->tid, bell, 2 * SECOND);
        else
            futex_wait(&tracee->watch.bell, bell, SECOND / 4);
    }
}

static void *serve(void *argument)
{
    struct tracer *tracer = argument;
    prctl(PR_SET_NAME, TRACER_THREAD_NAME);
    /*
     * By default the kernel may lengthen each of our sleeps by 50 microseconds, during which the
     * target's thread would stay paused.
     */
    prctl(PR_SET_TIMERSLACK, 1);
    for (bool alive = true; alive && idle_until_job(tracer);) {
        tracer->result = tracer->job(tracer->argument);
        alive = tracer->alive = tracer->tracee.state != TRACEE_FREE;
        atomic_store(&tracer->state, IDLE);
        futex_wake(&tracer->state);
    }
    return NULL;
}

perch_error *tracer_run(struct tracer *tracer, tracer_job *job, void *argument)
{
    bool was_alive = tracer->alive;
    tracer->job = job;
    tracer->argument = argument;
    if (atomic_exchange(&tracer->state, BUSY) == RETIRED) {
        pthread_join(tracer->thread, NULL);
        was_alive = tracer->alive = false;
    }
    if (was_alive) {
        watch_ring(&tracer->tracee.watch);
    } else {
        perch_error *error = thread_start(&tracer->thread, serve, tracer);
        if (error)
            return error;
    }
    while (atomic_load(&tracer->state) == BUSY)
        futex_wait(&tracer->state, BUSY, 0);
    if (!tracer->alive)
        pthread_join(tracer->thread, NULL);
    return tracer->result;
}
