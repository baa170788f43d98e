/*
 * The thread that makes all ptrace requests for one tracee, so that any thread may ask for them.
 * It lives only while it holds the tracee, and its exit frees even one that cannot be stopped.
 */
#ifndef PERCH_SESSION_TRACER_H
#define PERCH_SESSION_TRACER_H

#include "session/tracee.h"

typedef perch_error *tracer_job(void *argument);

struct tracer {
    struct tracee tracee;
    pthread_t thread;
    bool alive; /* the last job left the tracee held */
    tracer_job *job;
    void *argument;
    perch_error *result;
    _Atomic uint32_t state;
};

/* Runs a job on the tracer's thread and waits for it. Callers must take turns. */
MUST_CHECK perch_error *tracer_run(struct tracer *tracer, tracer_job *job, void *argument);

#endif
