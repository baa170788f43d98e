#include "session/tracer.h"

#include "process/access.h"

#include <sys/prctl.h>

/* Between jobs, a running tracee's signals are passed on at once, and a dead one is let go. */
static void idle_until_job(struct tracer *tracer)
{
    struct tracee *tracee = &tracer->tracee;
    for (bool fresh = true;; fresh = false) {
        uint32_t bell = atomic_load(&tracee->watch.bell);
        if (atomic_load(&tracer->busy))
            return;
        if (!fresh)
            tracee_tend(tracee);
        if (fresh)
            futex_wait(&tracee->watch.bell, bell, 5 * MILLISECOND);
        else if (tracee->state == TRACEE_RUNNING)
            watch_sleep(&tracee->watch, tracee->tid, bell, 2 * SECOND);
        else
            futex_wait(&tracee->watch.bell, bell, tracee->state == TRACEE_FREE ? 0 : SECOND / 4);
    }
}

static void *serve(void *argument)
{
    struct tracer *tracer = argument;
    prctl(PR_SET_NAME, TRACER_THREAD_NAME);
    /* By default a sleep may be 50 microseconds longer, all of it the target's pause. */
    prctl(PR_SET_TIMERSLACK, 1);
    for (bool alive = true; alive;) {
        idle_until_job(tracer);
        tracer->result = tracer->job(tracer->argument);
        alive = tracer->alive = tracer->tracee.state != TRACEE_FREE;
        atomic_store(&tracer->busy, 0);
        futex_wake(&tracer->busy);
    }
    return NULL;
}

perch_error *tracer_run(struct tracer *tracer, tracer_job *job, void *argument)
{
    bool was_alive = tracer->alive;
    tracer->job = job;
    tracer->argument = argument;
    atomic_store(&tracer->busy, 1);
    if (was_alive) {
        watch_ring(&tracer->tracee.watch);
    } else {
        perch_error *error = thread_start(&tracer->thread, serve, tracer);
        if (error)
            return error;
    }
    while (atomic_load(&tracer->busy))
        futex_wait(&tracer->busy, 1, 0);
    if (!tracer->alive)
        pthread_join(tracer->thread, NULL);
    return tracer->result;
}
