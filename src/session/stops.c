#include "session/stops.h"

#include "session/syscalls.h"

/* A signal that is blocked at its own stop goes back in the queue, with its siginfo. */
static perch_error *note_signal(struct borrow *borrow)
{
    struct tracee *tracee = borrow_tracee(borrow);
    siginfo_t info;
    if (tracee_has_faulted(tracee, &info)) {
        tracee->signal = 0;
        return tracee_fault_error(&info);
    }
    if (tracee->signal == SIGSTOP)
        return NULL;
    if (SYNCHRONOUS_SIGNALS & signal_bit(tracee->signal))
        return tracee_block_signal(tracee, tracee->signal, true);
    /* setuid in a loop sends libc's signal faster than we can trace its handler. */
    uint64_t pc = arch_pc(&tracee->registers), before = borrow->signalled_at;
    borrow->signalled_at = pc;
    borrow->restart_block_lost = true;
    if (pc != before || !borrow->may_defer)
        return NULL;
    borrow->deferred_signal = tracee->signal;
    return tracee_block_signal(tracee, tracee->signal, true);
}

perch_error *stops_reopen_signal(struct borrow *borrow)
{
    int deferred = borrow->deferred_signal;
    borrow->deferred_signal = 0;
    return deferred ? tracee_block_signal(borrow_tracee(borrow), deferred, false) : NULL;
}

perch_error *stops_note(struct borrow *borrow)
{
    struct tracee *tracee = borrow_tracee(borrow);
    if (tracee->state == TRACEE_AT_SIGNAL)
        return note_signal(borrow);
    if (tracee->state == TRACEE_AT_SYSCALL)
        borrow->restart_block_lost |=
            syscall_uses_restart_block(arch_traced_call(&tracee->registers));
    return stops_reopen_signal(borrow);
}

perch_error *stops_next(struct borrow *borrow, struct wait *wait, bool trace_syscalls,
                        uint64_t longest)
{
    struct tracee *tracee = borrow_tracee(borrow);
    if (tracee->state == TRACEE_FREE)
        return process_explain(tracee->process,
                               error_new(PERCH_ERROR_EXITED, "the borrowed thread has exited"));
    borrow->may_defer = trace_syscalls;
    if (tracee->state != TRACEE_RUNNING)
        tracee_resume(tracee, trace_syscalls);
    perch_error *error = tracee_wait(tracee, wait, longest);
    return error ? error : wait_check(wait);
}
