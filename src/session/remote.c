/* Making system calls on a borrowed thread. */
#include "session/remote.h"

#include "session/stops.h"
#include "session/syscalls.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static bool is_at(const struct borrow *borrow, uint64_t pc)
{
    const struct tracee *tracee = &borrow->tracer.tracee;
    return tracee->state == TRACEE_AT_SYSCALL && arch_pc(&tracee->registers) == pc &&
           arch_sp(&tracee->registers) == borrow->frame;
}

/*
 * setuid in a loop sends libc's signal faster than we can trace its handler, so the signal is put
 * off until the next stop. That is safe only here: if we die, nothing but the way home follows.
 */
static perch_error *outrun_signals(struct borrow *borrow, int *deferred)
{
    struct tracee *tracee = borrow_tracee(borrow);
    int before = *deferred;
    if (tracee->state != TRACEE_AT_SIGNAL) {
        *deferred = 0;
        return before ? tracee_block_signal(tracee, before, false) : NULL;
    }
    if (!borrow->signals_in_place || signal_bit(tracee->signal) != libc_signal(borrow->target))
        return NULL;
    borrow->signalled_at = 0;
    *deferred = tracee->signal;
    return tracee_block_signal(tracee, tracee->signal, true);
}

perch_error *remote_syscall(struct borrow *borrow, long number, const uint64_t arguments[6],
                            int64_t *result)
{
    struct user_regs_struct registers = borrow->saved.registers;
    arch_prepare_syscall(&registers, &borrow->gadgets, borrow->frame, number, arguments);
    perch_error *error = borrow_divert(borrow, &registers);
    if (error)
        return error;
    struct wait wait =
        wait_begin(borrow->timeouts, borrow->timeouts->step_ns, "a system call in the target");
    int deferred = 0;
    for (bool inside = false, interrupted = false;;) {
        error = stops_next(borrow, &wait, true, UINT64_MAX);
        if (error) {
            borrow_abandon(borrow);
            return error;
        }
        if ((error = stops_note(borrow)) || (error = outrun_signals(borrow, &deferred)))
            return error;
        if (!is_at(borrow, borrow->gadgets.syscall + ARCH_SYSCALL_SIZE))
            continue;
        *result = arch_result(&borrow_tracee(borrow)->registers);
        /* Not a new entry, but the return from a handler that has ended the call. */
        if (interrupted && *result == -EINTR)
            return NULL;
        inside = !inside;
        interrupted = !inside && asks_for_restart(*result);
        if (!inside && !interrupted)
            return NULL;
    }
}

static perch_error *checked_syscall(struct borrow *borrow, const char *action, long number,
                                    const uint64_t arguments[6], int64_t *result)
{
    perch_error *error = remote_syscall(borrow, number, arguments, result);
    if (!error && *result < 0 && *result >= LOWEST_ERRNO)
        return error_system((int)-*result, "process %d cannot %s", borrow->target->process.pid,
                            action);
    return error;
}

static perch_error *remote_map(struct borrow *borrow, size_t length, int protection,
                               uint64_t *address)
{
    uint64_t arguments[6] = {0, length, (uint64_t)protection, ANONYMOUS, UINT64_MAX, 0};
    return checked_syscall(borrow, protection & PROT_EXEC ? "map executable memory" : "map memory",
                           SYS_mmap, arguments, (int64_t *)address);
}

perch_error *remote_unmap(struct borrow *borrow, uint64_t address, size_t length)
{
    int64_t result;
    return checked_syscall(borrow, "unmap memory", SYS_munmap, (uint64_t[6]){address, length},
                           &result);
}

perch_error *remote_map_code(struct borrow *borrow, size_t length, const void *code,
                             size_t code_length, uint64_t *address)
{
    uint64_t mapped;
    perch_error *error = remote_map(borrow, length, PROT_READ | PROT_EXEC, &mapped);
    if (error)
        return error;
    error = process_write(&borrow->target->process, mapped, code, code_length);
    if (error)
        return error_first(error, remote_unmap(borrow, mapped, length));
    *address = mapped;
    return NULL;
}

perch_error *remote_check_sandbox(struct borrow *borrow, bool allow_unreadable)
{
    static const struct needed_call calls[] = {
        {MAPS(PROT_READ | PROT_EXEC, ANONYMOUS)},
        {MAPS(PROT_READ | PROT_WRITE, BLOCK_STACK_FLAGS)},
        {NEEDS(mprotect), WITH(2, PROT_NONE)},
        {NEEDS(munmap)},
    };
    return borrow_check_sandbox(borrow, allow_unreadable, calls, COUNT_OF(calls));
}
