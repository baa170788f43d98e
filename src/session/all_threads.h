/* Stopping every thread of a process for a moment, which only a change to its code calls for. */
#ifndef PERCH_SESSION_ALL_THREADS_H
#define PERCH_SESSION_ALL_THREADS_H

#include "session/tracee.h"

struct held_thread {
    struct tracee tracee;
    /*
     * One that waits in the kernel, as for a disk, will stop before it runs an instruction. Its
     * tracee is still running, so its registers cannot be changed. A worker of the kernel's counts
     * as gone.
     */
    enum { HOLD_AWAITED, HOLD_STOPPED, HOLD_IN_KERNEL, HOLD_GONE } state;
    uint64_t pc, sp;
};

struct all_threads {
    const struct process *process;
    pid_t already_held; /* the main thread of a command that has not begun, or 0 */
    uint64_t longest_pause;

    struct held_thread *items; /* during a job */
    size_t count;
};

/*
 * Runs `job` while no thread can. It runs on the tracer's thread, whose death alone frees the
 * others: so if perch is killed, no write of the job's is still under way when they go on.
 */
typedef perch_error *all_threads_job(struct all_threads *threads, void *context);
MUST_CHECK perch_error *all_threads_run(struct all_threads *threads, all_threads_job *job,
                                        void *context);

#endif
