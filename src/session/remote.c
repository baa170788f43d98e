#include "session/remote.h"

#include "session/newborn.h"
#include "session/syscalls.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define RUNNING_MARK UINT64_C(0x676e696e6e7572)
/* The thread waits this long to be restored exactly, and then goes home by itself. */
#define NAP_TIME (200 * MILLISECOND)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

enum { LARGE_STACK = 8 * MIB, SMALL_STACK = 256 * KIB, STACK_GUARD = 64 * KIB };
enum { LOWEST_ERRNO = -4095 };
enum { SIGNALS_IN_A_STORM = 16 };

static bool is_at(const struct borrow *borrow, uint64_t pc)
{
    const struct tracee *tracee = &borrow->tracer.tracee;
    return tracee->state == TRACEE_AT_SYSCALL && arch_pc(&tracee->registers) == pc &&
           arch_sp(&tracee->registers) == borrow->frame;
}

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

static perch_error *reopen_deferred_signal(struct borrow *borrow)
{
    int deferred = borrow->deferred_signal;
    borrow->deferred_signal = 0;
    return deferred ? tracee_block_signal(borrow_tracee(borrow), deferred, false) : NULL;
}

/* Deals with a stop on the way. Returns the error for a fault, which it keeps from the target. */
static perch_error *note_stop(struct borrow *borrow)
{
    struct tracee *tracee = borrow_tracee(borrow);
    if (tracee->state == TRACEE_AT_SIGNAL)
        return note_signal(borrow);
    if (tracee->state == TRACEE_AT_SYSCALL)
        borrow->restart_block_lost |=
            syscall_uses_restart_block(arch_traced_call(&tracee->registers));
    return reopen_deferred_signal(borrow);
}

static perch_error *next_stop(struct borrow *borrow, struct wait *wait, bool trace_syscalls,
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

perch_error *remote_syscall(struct borrow *borrow, long number, const uint64_t arguments[6],
                            int64_t *result)
{
    struct user_regs_struct registers = borrow->saved.registers;
    arch_prepare_syscall(&registers, &borrow->gadgets, borrow->frame, number, arguments);
    perch_error *error = borrow_divert(borrow, &registers);
    if (error)
        return error;
    struct wait wait =
        wait_begin(borrow->patience, borrow->patience->step_ns, "a system call in the target");
    for (bool inside = false;;) {
        error = next_stop(borrow, &wait, true, UINT64_MAX);
        if (error) {
            borrow_abandon(borrow);
            return error;
        }
        error = note_stop(borrow);
        if (error)
            return error;
        if (!is_at(borrow, borrow->gadgets.syscall + ARCH_SYSCALL_SIZE))
            continue;
        inside = !inside;
        *result = arch_result(&borrow_tracee(borrow)->registers);
        if (!inside && !asks_for_restart(*result))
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

perch_error *remote_map(struct borrow *borrow, size_t length, int protection, uint64_t *address)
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

static uint64_t place_in(const struct remote_call *call, const unsigned char *label)
{
    return call->trampoline + (uint64_t)(label - trampoline_start);
}

static perch_error *enter_trampoline(struct borrow *borrow, uint64_t pc)
{
    struct user_regs_struct registers = borrow->saved.registers;
    arch_prepare_jump(&registers, pc, borrow->frame, borrow_call_block(borrow));
    return borrow_divert(borrow, &registers);
}

static bool read_block(struct borrow *borrow, struct call_block *block)
{
    return space_read(&borrow->target->process.space, borrow_call_block(borrow), block,
                      sizeof *block);
}

struct run {
    struct borrow *borrow;
    struct remote_call *call;
    struct wait wait;
    bool watched;
    unsigned signals;
    uint64_t cloned_at;
    pid_t newborn; /* a thread that it has started, which is still traced */
    perch_error *fault;
};

static bool is_still_running(struct borrow *borrow)
{
    struct call_block block;
    return read_block(borrow, &block) && block.running == RUNNING_MARK;
}

static bool has_finished(const struct run *run)
{
    const struct tracee *tracee = borrow_tracee(run->borrow);
    struct range tail = {place_in(run->call, trampoline_last_call),
                         place_in(run->call, trampoline_end)};
    return range_has(tail, arch_pc(&tracee->registers)) &&
           arch_sp(&tracee->registers) == run->borrow->frame;
}

static perch_error *take_stop(struct run *run)
{
    struct borrow *borrow = run->borrow;
    struct tracee *tracee = borrow_tracee(borrow);
    if (tracee->state == TRACEE_AT_CLONE) {
        run->call->new_thread = run->newborn = newborn_receive(tracee);
        run->cloned_at = now_ns();
        tracee_follow_clones(tracee, false);
    }
    run->signals += tracee->state == TRACEE_AT_SIGNAL;
    perch_error *error = note_stop(borrow);
    if (perch_error_code(error) != PERCH_ERROR_FAULT || run->fault)
        return error;
    run->fault = error;
    return enter_trampoline(borrow, place_in(run->call, trampoline_recover));
}

/* Without syscall stops, only the block tells that the function has ended: just after its clone. */
static uint64_t time_to_next_look(const struct run *run)
{
    const uint64_t usual = 2 * MILLISECOND;
    if (run->cloned_at)
        return MIN(3 * MICROSECOND + (now_ns() - run->cloned_at) / 4, usual);
    if (run->call->kind == RUN_STARTS_THREAD || run->borrow->deferred_signal)
        return usual;
    return run->watched ? UINT64_MAX
                        : MIN(3 * MICROSECOND + wait_elapsed(&run->wait) / 8, NAP_TIME / 4);
}

static perch_error *look_at_running(struct run *run)
{
    /* A sanitizer's pthread_create waits for the new thread. */
    if (run->newborn && now_ns() - run->cloned_at > MILLISECOND && newborn_release(run->newborn))
        run->newborn = 0;
    bool needs_stop = run->borrow->deferred_signal || !is_still_running(run->borrow);
    return needs_stop ? tracee_interrupt(borrow_tracee(run->borrow)) : NULL;
}

/* Leaves the thread in an event stop, with nothing begun that a diversion could cut short. */
static perch_error *halt_in_tail(struct borrow *borrow)
{
    struct tracee *tracee = borrow_tracee(borrow);
    perch_error *error = NULL;
    if (tracee->state == TRACEE_AT_SIGNAL && tracee->signal != SIGSTOP)
        error = tracee_block_signal(tracee, tracee->signal, true);
    return error ? error : tracee_halt(tracee, borrow->patience);
}

/*
 * A traced thread answers libc's signal so slowly that setuid in a loop keeps it from ever getting
 * libc's lock. Set free, it has the same chance as the program's own threads.
 */
static perch_error *finish_untraced(struct run *run)
{
    struct borrow *borrow = run->borrow;
    const uint64_t no_nap[2] = {0};
    perch_error *error = process_write(
        &borrow->target->process, borrow_call_block(borrow) + BLOCK_NAP, no_nap, sizeof no_nap);
    tracee_release(borrow_tracee(borrow), borrow->patience);
    while (!error && is_still_running(borrow))
        error = wait_nap(&run->wait);
    borrow_abandon(borrow);
    return error;
}

/* Returns with the thread in the trampoline's tail, or free. */
static perch_error *run_to_end(struct run *run)
{
    struct borrow *borrow = run->borrow;
    perch_error *error = NULL;
    while (!error &&
           !(error = next_stop(borrow, &run->wait, run->watched, time_to_next_look(run)))) {
        if (borrow_tracee(borrow)->state == TRACEE_RUNNING) {
            error = look_at_running(run);
        } else if (has_finished(run)) {
            return halt_in_tail(borrow);
        } else if (run->watched || is_still_running(borrow)) {
            error = take_stop(run);
        } else {
            /* We were held up past its nap. It is home, and this stop is the program's. */
            borrow_abandon(borrow);
            break;
        }
        if (error || run->signals < SIGNALS_IN_A_STORM)
            continue;
        if (run->call->kind == RUN_STARTS_THREAD)
            return finish_untraced(run);
        run->watched = true;
    }
    return error;
}

static perch_error *take_result(struct borrow *borrow, struct remote_call *call)
{
    struct call_block block;
    perch_error *error =
        process_read(&borrow->target->process, borrow_call_block(borrow), &block, sizeof block);
    if (error)
        return error;
    if (block.stack < 0)
        return error_system(block.stack >= LOWEST_ERRNO ? (int)-block.stack : EINVAL,
                            "process %d cannot map a stack", borrow->target->process.pid);
    call->result = block.result;
    return NULL;
}

perch_error *remote_call(struct borrow *borrow, struct remote_call *call)
{
    struct tracee *tracee = borrow_tracee(borrow);
    bool starts_thread = call->kind == RUN_STARTS_THREAD;
    /* Only syscall stops show whether the function has overwritten a timed wait's restart block. */
    bool watched = call->kind == RUN_WATCHED || (!starts_thread && borrow->timed_call >= 0);
    struct call_block block = {.function = call->function,
                               .errno_function = call->errno_function,
                               .stack_size = starts_thread ? SMALL_STACK : LARGE_STACK,
                               .guard_size = starts_thread ? 0 : STACK_GUARD,
                               .frame = borrow->frame,
                               .restorer = borrow->gadgets.restorer,
                               .running = RUNNING_MARK,
                               .nap = {0, watched ? 0 : NAP_TIME}};
    memcpy(block.arguments, call->arguments, sizeof block.arguments);
    perch_error *error =
        process_write(tracee->process, borrow_call_block(borrow), &block, sizeof block);
    if (!error)
        error = enter_trampoline(borrow, call->trampoline);
    /* A new thread that inherited it blocked would hang the program's next setuid for good. */
    if (!error)
        error = reopen_deferred_signal(borrow);
    if (error)
        return error;

    const struct patience *patience = borrow->patience;
    uint64_t limit = starts_thread ? patience->step_ns : patience->hook_ns;
    struct run run = {.borrow = borrow,
                      .call = call,
                      .wait = wait_begin(patience, limit, call->what),
                      .watched = watched};
    if (starts_thread)
        tracee_follow_clones(tracee, true);
    error = run_to_end(&run);
    if (error)
        borrow_abandon(borrow);
    error = error_first(run.fault, error);
    return error ? error : take_result(borrow, call);
}
