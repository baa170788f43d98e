#include "session/pause.h"

#include "session/tracer.h"

struct job {
    struct tracer tracer;
    const struct process *process;
    pid_t tid;
    struct pause *pause;
};

static perch_error *hold_and_read(void *argument)
{
    /* Halting and releasing may each take this long. */
    static const struct timeouts timeouts = {.step_ns = SECOND / 2};
    struct job *job = argument;
    struct pause *pause = job->pause;
    struct tracee *tracee = &job->tracer.tracee;
    if (!pause->is_wanted(pause->context))
        return NULL;
    pid_t other_tracer = 0;
    perch_error *error = tracee_seize(tracee, job->process, job->tid, &other_tracer);
    if (error)
        return error;
    error = tracee_halt(tracee, &timeouts);
    uint64_t stopped_at = now_ns();
    if (!error)
        pause->read(pause->context, tracee);
    /* Once it is let go, the thread may take this processor, and the clock would count that. */
    pause->held_ns = now_ns() - stopped_at;
    pause->happened = !error;
    tracee_release(tracee, &timeouts);
    return error;
}

perch_error *pause_thread(const struct process *process, pid_t tid, struct pause *pause)
{
    struct job job = {.process = process, .tid = tid, .pause = pause};
    pause->happened = false;
    pause->held_ns = 0;
    return tracer_run(&job.tracer, hold_and_read, &job);
}
