/* One thread under ptrace. Only the thread that seized it may use these functions. */
#ifndef PERCH_SESSION_TRACEE_H
#define PERCH_SESSION_TRACEE_H

#include "process/process.h"
#include "process/procfs.h"
#include "session/arch/arch.h"
#include "session/watch.h"

#include <signal.h>

/* Raised on a thread that blocks it, one of these resets the handler of the whole process. */
#define SYNCHRONOUS_SIGNALS                                                                        \
    (signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGILL) | signal_bit(SIGFPE) |          \
     signal_bit(SIGTRAP) | signal_bit(SIGSYS))

enum tracee_state {
    TRACEE_FREE,
    TRACEE_RUNNING,
    TRACEE_AT_EVENT,      /* in our interrupt: the one stop from which a restart is exact */
    TRACEE_AT_GROUP_STOP, /* the same, but job control has stopped the process */
    TRACEE_AT_SIGNAL,
    TRACEE_AT_SYSCALL,
    TRACEE_AT_CLONE,
};

struct tracee {
    const struct process *process;
    pid_t tid;
    enum tracee_state state;
    int signal;                        /* at a signal: the one that resuming will deliver */
    struct user_regs_struct registers; /* at any stop */
    struct watch watch;
    bool repeats_read; /* a stop has cut a large read short, which therefore starts again */
};

/* PERCH_ERROR_BUSY if it has a tracer, which `*tracer` then names. */
MUST_CHECK perch_error *tracee_seize(struct tracee *tracee, const struct process *process,
                                     pid_t tid, pid_t *tracer);

/*
 * Waits for the next stop, for at most `longest`; the tracee is still running if that ran out.
 * If the thread has gone, fails with PERCH_ERROR_EXITED or _EXECED and leaves it free.
 */
MUST_CHECK perch_error *tracee_wait(struct tracee *tracee, struct wait *wait, uint64_t longest);

/* Asks for an event stop. Any other stop that comes first cancels the request. */
MUST_CHECK perch_error *tracee_interrupt(struct tracee *tracee);

/* Brings it to an event stop from any state, delivering the signals that come first. */
MUST_CHECK perch_error *tracee_halt(struct tracee *tracee, const struct timeouts *timeouts);

/* Lets a stopped tracee run, stopping at system calls if asked. */
void tracee_resume(struct tracee *tracee, bool trace_syscalls);

/* Lets it run as if it were not traced: a stopped process stays stopped. */
void tracee_pass(struct tracee *tracee);

/* Without waiting, passes whatever stop a running tracee has reached, and notices its end. */
void tracee_tend(struct tracee *tracee);

/* Detaches. A tracee that will not stop is freed only when the calling thread exits. */
void tracee_release(struct tracee *tracee, const struct timeouts *timeouts);

MUST_CHECK perch_error *tracee_set_registers(struct tracee *tracee,
                                             const struct user_regs_struct *registers);
MUST_CHECK perch_error *tracee_set_signal_mask(struct tracee *tracee, uint64_t mask);
MUST_CHECK perch_error *tracee_block_signal(struct tracee *tracee, int signal, bool block);
void tracee_follow_clones(struct tracee *tracee, bool follow);

/* Where the thread has registered for restartable sequences, or 0. */
uint64_t tracee_rseq_area(const struct tracee *tracee);

/* At a signal: whether the thread brought it on itself, by a crash or by abort. */
bool tracee_has_faulted(const struct tracee *tracee, siginfo_t *info);

/* The error for such a fault. */
NEVER_NULL perch_error *tracee_fault_error(const siginfo_t *info);

/* The error for a ptrace request that has just failed. */
NEVER_NULL perch_error *tracee_failure(const struct tracee *tracee, const char *action);

#endif
