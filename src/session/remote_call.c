/* Running a function on a borrowed thread, through the trampoline. */
#include "session/cloned_thread.h"
#include "session/remote.h"
#include "session/stops.h"

#include <errno.h>

#define RUNNING_MARK UINT64_C(0x676e696e6e7572)
/* The thread waits this long to be restored exactly, and then goes home by itself. */
#define NAP_TIME (200 * MILLISECOND)

enum { LARGE_STACK = 8 * MIB, SMALL_STACK = 256 * KIB, STACK_GUARD = 64 * KIB };
enum { MOST_SIGNALS_IN_A_START = 16, MOST_SIGNALS_IN_PLACE = 1000 };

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
    unsigned signals;
    uint64_t cloned_at, moved_at;
    pid_t cloned; /* a thread that it has started, which is still traced */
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
        run->call->new_thread = run->cloned = cloned_thread_receive(tracee);
        run->cloned_at = now_ns();
        tracee_follow_clones(tracee, false);
    }
    run->signals += tracee->state == TRACEE_AT_SIGNAL;
    perch_error *error = stops_note(borrow);
    if (perch_error_code(error) != PERCH_ERROR_FAULT || run->fault)
        return error;
    run->fault = error;
    return enter_trampoline(borrow, place_in(run->call, trampoline_recover));
}

/*
 * The thread does not stop when the function ends, so its call block has to be polled. The end
 * comes soon after the clone, so look often then.
 */
static uint64_t time_to_next_look(const struct run *run)
{
    const uint64_t usual = 2 * MILLISECOND;
    if (run->cloned_at)
        return MIN(3 * MICROSECOND + (now_ns() - run->cloned_at) / 4, usual);
    return run->call->starts_thread ? usual : UINT64_MAX;
}

/*
 * A sanitizer's pthread_create waits for the new thread to run, so that thread cannot stay held
 * until the call ends.
 */
static void release_late_clone(struct run *run)
{
    if (run->cloned && now_ns() - run->cloned_at > MILLISECOND &&
        cloned_thread_release(run->cloned))
        run->cloned = 0;
}

static perch_error *look_at_running(struct run *run)
{
    release_late_clone(run);
    return is_still_running(run->borrow) ? NULL : tracee_interrupt(borrow_tracee(run->borrow));
}

/* Leaves the thread in an event stop, with nothing begun that a diversion could cut short. */
static perch_error *halt_in_tail(struct borrow *borrow)
{
    struct tracee *tracee = borrow_tracee(borrow);
    perch_error *error = NULL;
    if (tracee->state == TRACEE_AT_SIGNAL && tracee->signal != SIGSTOP)
        error = tracee_block_signal(tracee, tracee->signal, true);
    return error ? error : tracee_halt(tracee, borrow->timeouts);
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
    tracee_release(borrow_tracee(borrow), borrow->timeouts);
    while (!error && is_still_running(borrow)) {
        release_late_clone(run);
        error = wait_nap(&run->wait);
    }
    borrow_abandon(borrow);
    return error;
}

/* A function that waits is found in one place too, so the signals must also have come quickly. */
static bool is_outpaced(struct run *run)
{
    unsigned *count = &run->borrow->signals_in_place;
    if (!*count)
        run->moved_at = now_ns();
    if (*count < MOST_SIGNALS_IN_PLACE)
        return false;
    *count = 0;
    return now_ns() - run->moved_at < MOST_SIGNALS_IN_PLACE * MILLISECOND;
}

/* Blocking the signal instead would hang the program, if we died and the function took a lock. */
static perch_error *outpaced(const struct run *run)
{
    return error_new(PERCH_ERROR_TIMEOUT,
                     "gave up waiting for %s: process %d changes its ids faster than perch can "
                     "trace; the call ends by itself",
                     run->call->what, run->borrow->target->process.pid);
}

/* Returns with the thread in the trampoline's tail, or free. */
static perch_error *run_to_end(struct run *run)
{
    struct borrow *borrow = run->borrow;
    bool watched = !run->call->starts_thread;
    perch_error *error = NULL;
    while (!error && !(error = stops_next(borrow, &run->wait, watched, time_to_next_look(run)))) {
        if (borrow_tracee(borrow)->state == TRACEE_RUNNING) {
            error = look_at_running(run);
        } else if (has_finished(run)) {
            return halt_in_tail(borrow);
        } else if (watched || is_still_running(borrow)) {
            error = take_stop(run);
        } else {
            /*
             * perch was held up for longer than the trampoline waits. The thread has gone back to
             * the program by itself, so this stop is none of ours.
             */
            borrow_abandon(borrow);
            break;
        }
        if (!error && !watched && run->signals >= MOST_SIGNALS_IN_A_START)
            return finish_untraced(run);
        if (!error && is_outpaced(run))
            error = outpaced(run);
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
    bool starts_thread = call->starts_thread;
    struct call_block block = {.function = call->function,
                               .errno_function = call->errno_function,
                               .stack_size = starts_thread ? SMALL_STACK : LARGE_STACK,
                               .guard_size = starts_thread ? 0 : STACK_GUARD,
                               .frame = borrow->frame,
                               .restorer = borrow->gadgets.restorer,
                               .running = RUNNING_MARK,
                               .nap = {0, starts_thread ? NAP_TIME : 0}};
    memcpy(block.arguments, call->arguments, sizeof block.arguments);
    perch_error *error =
        process_write(tracee->process, borrow_call_block(borrow), &block, sizeof block);
    if (!error)
        error = enter_trampoline(borrow, call->trampoline);
    if (error)
        return error;

    const struct timeouts *timeouts = borrow->timeouts;
    uint64_t limit = starts_thread ? timeouts->step_ns : timeouts->hook_ns;
    struct run run = {
        .borrow = borrow, .call = call, .wait = wait_begin(timeouts, limit, call->what)};
    borrow->signalled_at = borrow->signals_in_place = 0;
    if (starts_thread)
        tracee_follow_clones(tracee, true);
    error = run_to_end(&run);
    if (error)
        borrow_abandon(borrow);
    error = error_first(run.fault, error);
    return error ? error : take_result(borrow, call);
}
