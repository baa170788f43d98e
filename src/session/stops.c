#include "session/stops.h"

#include "session/syscalls.h"

/*
 * Puts a signal off. If a signal is blocked during its own delivery stop, the kernel queues it
 * again with its siginfo.
 */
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
    uint64_t pc = arch_pc(&tracee->registers);
    borrow->signals_in_place = pc == borrow->signalled_at ? borrow->signals_in_place + 1 : 0;
    borrow->signalled_at = pc;
    borrow->restart_block_lost = true;
    return NULL;
}

perch_error *stops_note(struct borrow *borrow)
{
    struct tracee *tracee = borrow_tracee(borrow);
    if (tracee->state == TRACEE_AT_SIGNAL)
        return note_signal(borrow);
    if (tracee->state == TRACEE_AT_SYSCALL)
        borrow->restart_block_lost |=
            syscall_uses_restart_block(arch_traced_call(&tracee->registers));
    return NULL;
}

perch_error *stops_next(struct borrow *borrow, struct wait *wait, bool trace_syscalls,
                        uint64_t longest)
{
    struct tracee *tracee = borrow_tracee(borrow);
    if (tracee->state == TRACEE_FREE)
        return process_explain(tracee->process,
                               error_new(PERCH_ERROR_EXITED, "the borrowed thread has exited"));
    if (tracee->state != TRACEE_RUNNING)
        tracee_resume(tracee, trace_syscalls);
    perch_error *error = tracee_wait(tracee, wait, longest);
    return error ? error : wait_check(wait);
}
