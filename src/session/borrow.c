#include "session/borrow.h"

#include "session/frame_space.h"
#include "session/gadgets.h"
#include "session/syscalls.h"

#include <sys/ptrace.h>

/*
 * Every stack has its root in the program and in libc. Reading their unwind tables now keeps the
 * page faults out of the target's pause.
 */
static void page_in_unwind_tables(const struct target *target)
{
    const uint64_t places[] = {target->process.auxiliary.entry,
                               target_libc_symbol(target, "__libc_start_main")};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const struct module *module = modules_at(&target->modules, places[i]);
        if (module)
            cfi_function_at(&target->process.space, module->image.unwind_index, places[i]);
    }
}

struct borrow *borrow_new(struct target *target, const struct timeouts *timeouts)
{
    struct borrow *borrow = calloc(1, sizeof *borrow);
    if (!borrow)
        return NULL;
    borrow->target = target;
    borrow->timeouts = timeouts;
    borrow->gadgets = gadgets_find(target);
    danger_map_build(&borrow->dangers, target);
    /* A page fault must not become part of the target's pause. */
    page_in_unwind_tables(target);
    explicit_bzero(&borrow->saved, 8 * KIB);
    explicit_bzero(borrow->displaced, 8 * KIB);
    return borrow;
}

const char *borrow_inspect(struct borrow *borrow)
{
    struct tracee *tracee = borrow_tracee(borrow);
    struct saved_thread *saved = &borrow->saved;
    const char *obstacle = diversion_obstacle(tracee);
    if (obstacle)
        return obstacle;
    if (!procfs_status(tracee->tid, &borrow->status) ||
        borrow->status.process != borrow->target->process.pid ||
        ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof saved->signal_mask, &saved->signal_mask) != 0)
        return "cannot be examined";
    if (borrow->status.shadow_stack)
        return "runs on a shadow stack";
    obstacle = arch_save_extended(tracee->tid, &saved->extended);
    if (obstacle)
        return obstacle;
    saved->registers = tracee->registers;
    borrow->restart_block_lost = false;
    borrow->frame_space_size =
        align_up(arch_frame_size(&saved->extended), 64) + sizeof(struct call_block);
    borrow->frame =
        frame_space_find(borrow->target, tracee, borrow->displaced, borrow->frame_space_size);
    return borrow->frame ? NULL : "has no room on its stack that is known to be free";
}

perch_error *borrow_check_sandbox(struct borrow *borrow, bool allow_unreadable,
                                  const struct needed_call *calls, size_t count)
{
    static const struct needed_call way_home = {NEEDS(rt_sigreturn)};
    perch_error *error =
        sandbox_examine(&borrow->sandbox, borrow_tracee(borrow), &borrow->status, allow_unreadable);
    if (!error)
        error = sandbox_check(&borrow->sandbox, calls, count);
    return error ? error : sandbox_check(&borrow->sandbox, &way_home, 1);
}

static perch_error *lay_way_home(struct borrow *borrow)
{
    if (!borrow->gadgets.syscall || !borrow->gadgets.restorer)
        return error_new(PERCH_ERROR_UNSUPPORTED,
                         "process %d has no code that returns from a signal handler, which perch "
                         "needs to borrow a thread safely",
                         borrow->target->process.pid);
    AUTO_FREE unsigned char *frame = calloc(1, borrow->frame_space_size);
    if (!frame)
        return error_no_memory();
    /*
     * If perch dies, the thread returns through this frame. rt_sigreturn makes the kernel forget
     * how much of a timed wait was left, so the frame starts that wait over.
     */
    struct user_regs_struct exact = borrow->saved.registers;
    arch_forget_progress(&borrow->saved.registers, borrow->timed_call);
    arch_frame_fill(frame, borrow->frame, &borrow->saved, &borrow->gadgets);
    borrow->saved.registers = exact;
    return process_write(&borrow->target->process, borrow->frame, frame,
                         borrow->frame_space_size - sizeof(struct call_block));
}

perch_error *borrow_divert(struct borrow *borrow, const struct user_regs_struct *registers)
{
    struct tracee *tracee = borrow_tracee(borrow);
    if (borrow->diverted)
        return tracee_set_registers(tracee, registers);
    perch_error *error = lay_way_home(borrow);
    if (!error)
        error = tracee_set_registers(tracee, registers);
    if (error)
        return error;
    /*
     * The signal mask may change only now. If perch dies from here on, the thread returns through
     * the frame, which restores the mask.
     */
    borrow->diverted = true;
    /*
     * Faults are unblocked so that a crash in the call can be caught. One that is pending already
     * stays blocked, or it would be delivered if we died now.
     */
    uint64_t open = (SYNCHRONOUS_SIGNALS & ~borrow->status.pending) | libc_signal(borrow->target);
    return tracee_set_signal_mask(tracee, ~open);
}

/*
 * Where the kernel has forgotten that the call was interrupted, a handler would run before the
 * call and not end it. Then the thread must be back inside the call before it takes signals.
 */
static bool must_reenter_call(struct borrow *borrow)
{
    struct task_status now;
    return ARCH_HIDES_RESTART && borrow->site.phase == CALL_WILL_RESTART &&
           procfs_status(borrow_tracee(borrow)->tid, &now) && now.pending & now.caught;
}

static perch_error *reenter_call(struct borrow *borrow, const struct user_regs_struct *registers)
{
    struct tracee *tracee = borrow_tracee(borrow);
    struct wait wait = wait_begin(borrow->timeouts, SECOND, "a thread to resume its system call");
    perch_error *error = tracee_set_registers(tracee, registers);
    while (!error && tracee->state != TRACEE_AT_SYSCALL) {
        tracee_resume(tracee, true);
        error = tracee_wait(tracee, &wait, UINT64_MAX);
    }
    return error_first(error, tracee_set_signal_mask(tracee, borrow->saved.signal_mask));
}

/*
 * The general registers are restored last. If perch dies before that, the thread still returns
 * through the frame, which restores everything.
 */
static perch_error *restore(struct borrow *borrow)
{
    struct tracee *tracee = borrow_tracee(borrow);
    struct timeouts unhurried = {.step_ns = MAX(borrow->timeouts->step_ns, 10 * SECOND)};
    perch_error *error = tracee_halt(tracee, &unhurried);
    if (error)
        return error;
    if (!arch_restore_extended(tracee->tid, &borrow->saved.extended))
        return tracee_failure(tracee, "set the vector registers of");
    struct user_regs_struct registers = borrow->saved.registers;
    if (borrow->restart_block_lost)
        arch_forget_progress(&registers, borrow->timed_call);
    if (must_reenter_call(borrow)) {
        error = reenter_call(borrow, &registers);
    } else {
        error = tracee_set_signal_mask(tracee, borrow->saved.signal_mask);
        if (!error)
            error = tracee_set_registers(tracee, &registers);
    }
    if (error)
        return error;
    return process_write(tracee->process, borrow->frame, borrow->displaced,
                         borrow->frame_space_size);
}

static void end_pause(struct borrow *borrow)
{
    if (borrow->stopped_at)
        borrow->longest_pause = MAX(borrow->longest_pause, now_ns() - borrow->stopped_at);
    borrow->stopped_at = 0;
    borrow->diverted = false;
    sandbox_free(&borrow->sandbox);
}

perch_error *borrow_give_back(struct borrow *borrow, bool keep_traced)
{
    struct tracee *tracee = borrow_tracee(borrow);
    perch_error *error = borrow->diverted ? restore(borrow) : NULL;
    if (error || !keep_traced || tracee->state == TRACEE_FREE)
        tracee_release(tracee, borrow->timeouts);
    else
        tracee_pass(tracee);
    end_pause(borrow);
    return error;
}

void borrow_abandon(struct borrow *borrow)
{
    tracee_release(borrow_tracee(borrow), borrow->timeouts);
    end_pause(borrow);
}
