#include "session/picker.h"

#include "process/access.h"
#include "session/frame_space.h"
#include "session/syscalls.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/syscall.h>

/* How long to hope for a better thread before risking a short transfer or an unknown call. */
#define RISK_DELAY (250 * MILLISECOND)
/* Threads come and go, and so do their stacks and the libraries that they run. */
#define RELIST_INTERVAL (100 * MILLISECOND)

struct candidate {
    pid_t tid;
    bool rejected; /* for good */
    bool blocked;
    long number;
    enum disturbance disturbance;
    /*
     * Each stop may restart the time-out of the thread's wait. So a thread that was unsafe in this
     * same wait is left alone until `next_look`.
     */
    uint64_t sleep_hash, bad_sleep_hash, next_look;
};

struct search {
    struct borrow *borrow;
    const struct pick *pick;
    struct wait wait;
    struct candidate *candidates;
    size_t count;
    uint64_t listed_at;
    bool found;
    const char *obstacle;
    bool obstacle_lasts;
    perch_error *rejection;
};

/* Shows what a thread is doing without stopping it. */
static void glance(struct candidate *candidate)
{
    char line[256];
    uint64_t a[6] = {0};
    procfs_read_line(line, sizeof line, "/proc/%d/syscall", candidate->tid);
    candidate->blocked =
        sscanf(line, "%ld %" SCNx64 " %" SCNx64 " %" SCNx64 " %" SCNx64 " %" SCNx64 " %" SCNx64,
               &candidate->number, &a[0], &a[1], &a[2], &a[3], &a[4], &a[5]) == 7;
    candidate->disturbance =
        candidate->blocked ? syscall_disturbance(candidate->number, a) : DISTURBS_COMPUTING;
    candidate->sleep_hash = hash_bytes(HASH_SEED, line, strlen(line));
}

static bool is_worth_stopping(const struct search *search, const struct candidate *candidate)
{
    if (candidate->rejected)
        return false;
    if (!candidate->blocked)
        return true;
    /*
     * A thread in such a call may not stop for a long time: in vfork, not until the child has gone
     * on.
     */
    if (candidate->disturbance == DISTURBS_UNKNOWN_WAY &&
        syscall_is_housekeeping(candidate->number))
        return false;
    if (candidate->sleep_hash == candidate->bad_sleep_hash && now_ns() < candidate->next_look)
        return false;
    return candidate->disturbance < DISTURBS_TRANSFER ||
           wait_elapsed(&search->wait) >= MIN(RISK_DELAY, search->wait.limit_ns / 2);
}

static void locate(struct borrow *borrow)
{
    const struct tracee *tracee = borrow_tracee(borrow);
    borrow->site = arch_syscall_site(&tracee->process->space, &tracee->registers);
    long number = borrow->site.phase == CALL_WILL_RESTART ? borrow->site.number : -1;
    if (number == SYS_restart_syscall)
        number = arch_coded_call(&tracee->process->space, &tracee->registers);
    bool untimed = borrow->site.number == SYS_futex && !borrow->site.arguments[3];
    borrow->timed_call = syscall_uses_restart_block(number) && !untimed ? number : -1;
}

/*
 * On aarch64 the registers do not show that a wait will be resumed through restart_syscall. Letting
 * the thread resume, and stopping it again, makes them show it.
 */
static perch_error *reveal_restart(struct borrow *borrow)
{
    struct tracee *tracee = borrow_tracee(borrow);
    long timed_call = borrow->timed_call;
    uint64_t pc = arch_pc(&tracee->registers);
    struct wait wait = wait_begin(borrow->timeouts, borrow->timeouts->step_ns, "a thread to stop");
    tracee_resume(tracee, true);
    perch_error *error = tracee_wait(tracee, &wait, UINT64_MAX);
    if (!error)
        error = tracee_halt(tracee, borrow->timeouts);
    if (error)
        return error;
    locate(borrow);
    if (arch_pc(&tracee->registers) == pc)
        borrow->timed_call = timed_call;
    return NULL;
}

static perch_error *stop(struct search *search, struct candidate *candidate, bool *try_later)
{
    struct borrow *borrow = search->borrow;
    struct tracee *tracee = borrow_tracee(borrow);
    if (tracee->state == TRACEE_FREE) {
        pid_t tracer = 0;
        perch_error *error =
            tracee_seize(tracee, &borrow->target->process, candidate->tid, &tracer);
        *try_later = tracer && !search->pick->exclusive && access_tracer_is_perch(tracer);
        if (error)
            return error;
    }
    /* The first read of this file takes several times as long, so it is kept out of the pause. */
    procfs_status(candidate->tid, &borrow->status);
    borrow->stopped_at = now_ns();
    perch_error *error = tracee_halt(tracee, borrow->timeouts);
    if (error)
        return error;
    locate(borrow);
    if (ARCH_HIDES_RESTART && borrow->timed_call >= 0 && borrow->site.number != SYS_restart_syscall)
        error = reveal_restart(borrow);
    /* After an exec, all that we know of the target is wrong. */
    return error ? error : process_check(tracee->process);
}

static bool was_blocked(const struct search *search, const struct candidate *candidate)
{
    return candidate->blocked && candidate->number == search->borrow->site.number;
}

static const char *judge(struct search *search, const struct candidate *candidate)
{
    struct borrow *borrow = search->borrow;
    if (search->pick->at_home &&
        frame_space_is_on_other_stack(borrow->target, borrow_tracee(borrow)))
        return "is still inside an earlier attach or detach";
    borrow->obstacle = borrow->target->libc
                           ? safe_point_obstacle(&borrow->dangers, borrow_tracee(borrow),
                                                 &borrow->site, was_blocked(search, candidate))
                           : "belongs to a static program, where perch cannot tell what is safe";
    if (borrow->obstacle && borrow->target->libc && !search->pick->anywhere)
        return borrow->obstacle;
    return borrow_inspect(borrow);
}

static void reject(struct search *search, struct candidate *candidate, perch_error *error,
                   bool for_good)
{
    candidate->rejected = for_good;
    search->rejection = error_first(error, search->rejection);
}

/* What a running thread shows soon passes, so it must not hide why a waiting one is unsafe. */
static void keep_obstacle(struct search *search, const char *obstacle, bool lasts)
{
    if (lasts || !search->obstacle_lasts) {
        search->obstacle = obstacle;
        search->obstacle_lasts = lasts;
    }
}

/* Returns only errors that end the whole search. */
static perch_error *look_at(struct search *search, struct candidate *candidate)
{
    struct borrow *borrow = search->borrow;
    bool held = borrow_tracee(borrow)->state != TRACEE_FREE, try_later = false;
    struct task_stat stat;
    if (procfs_stat(candidate->tid, &stat) && stat.kernel_worker) {
        candidate->rejected = true;
        return NULL;
    }
    perch_error *error = stop(search, candidate, &try_later);
    if (error) {
        borrow_abandon(borrow);
        enum perch_code code = perch_error_code(error);
        if (code != PERCH_ERROR_BUSY && code != PERCH_ERROR_EXITED)
            return error;
        reject(search, candidate, error, !try_later);
        return process_check(&borrow->target->process);
    }
    const char *obstacle = judge(search, candidate);
    if (!obstacle && search->pick->vet)
        error = search->pick->vet(borrow, search->pick->context);
    search->found = !obstacle && !error;
    if (search->found)
        return NULL;
    if (error)
        reject(search, candidate, error, true);
    else
        keep_obstacle(search, obstacle, was_blocked(search, candidate));
    candidate->bad_sleep_hash = candidate->sleep_hash;
    candidate->next_look = now_ns() + MILLISECOND + wait_elapsed(&search->wait) / 2;
    return borrow_give_back(borrow, held);
}

/* Takes an ideal thread as soon as it is seen, so that a thousand threads cost no more than one. */
static perch_error *make_round(struct search *search)
{
    for (enum disturbance level = 0; level < DISTURBANCE_COUNT; level++) {
        for (size_t i = 0; i < search->count; i++) {
            struct candidate *candidate = &search->candidates[i];
            if (level == 0 && !candidate->rejected)
                glance(candidate);
            if (candidate->disturbance != level || !is_worth_stopping(search, candidate))
                continue;
            perch_error *error = look_at(search, candidate);
            if (!error && !search->found && i % 64 == 63)
                error = wait_check(&search->wait);
            if (error || search->found)
                return error;
        }
    }
    return NULL;
}

static perch_error *add_candidate(struct search *search, pid_t tid, size_t known)
{
    for (size_t i = 0; i < known; i++)
        if (search->candidates[i].tid == tid)
            return NULL;
    struct candidate *candidate = APPEND(search->candidates, search->count);
    if (!candidate)
        return error_no_memory();
    candidate->tid = tid;
    return NULL;
}

static perch_error *list_candidates(struct search *search)
{
    const struct target *target = search->borrow->target;
    pid_t first = search->pick->thread;
    if (!first && modules_named(&target->modules, ROCM_REGISTER_LIBRARY))
        first = procfs_thread_named(target->process.pid, ROCM_THREAD_NAME);
    perch_error *error = first ? add_candidate(search, first, search->count) : NULL;
    struct pid_list threads = {0};
    if (!search->pick->thread)
        procfs_list(&threads, "/proc/%d/task", target->process.pid);
    for (size_t i = 0, known = search->count; !error && i < threads.count; i++)
        error = add_candidate(search, threads.ids[i], known);
    pid_list_free(&threads);
    search->listed_at = now_ns();
    return error;
}

static perch_error *list_threads_again(struct search *search)
{
    struct borrow *borrow = search->borrow;
    perch_error *error = target_refresh(borrow->target, borrow->timeouts);
    if (error)
        return error;
    danger_map_build(&borrow->dangers, borrow->target);
    return list_candidates(search);
}

static bool all_rejected(const struct search *search)
{
    for (size_t i = 0; i < search->count; i++)
        if (!search->candidates[i].rejected)
            return false;
    return search->rejection;
}

static perch_error *give_up(struct search *search)
{
    perch_error *error = search->rejection;
    search->rejection = NULL;
    if (error && (!search->obstacle || perch_error_code(error) != PERCH_ERROR_EXITED))
        return error;
    perch_error_free(error);
    return error_new(PERCH_ERROR_NO_SAFE_POINT,
                     "no thread of process %d came to a safe point in %g s: one of them %s; "
                     "try again, or use `perch cpu`, which stops no thread",
                     search->borrow->target->process.pid, (double)search->wait.limit_ns / SECOND,
                     search->obstacle ? search->obstacle : "cannot be stopped");
}

static perch_error *keep_looking(struct search *search)
{
    for (;;) {
        perch_error *error = make_round(search);
        if (!error && !search->found)
            error = wait_check(&search->wait);
        if (perch_error_code(error) == PERCH_ERROR_TIMEOUT && search->obstacle) {
            perch_error_free(error);
            return give_up(search);
        }
        if (error || search->found)
            return error;
        bool exited = perch_error_code(search->rejection) == PERCH_ERROR_EXITED;
        if (all_rejected(search) && (!exited || search->pick->thread))
            return give_up(search);
        if (all_rejected(search) || now_ns() - search->listed_at > RELIST_INTERVAL)
            error = list_threads_again(search);
        if (error)
            return error;
        /* An uneven step keeps the looks from locking on to one phase of the target's loop. */
        sleep_ns(10 * MICROSECOND + now_ns() % (40 * MICROSECOND));
    }
}

perch_error *pick_thread(struct borrow *borrow, const struct pick *pick)
{
    const struct timeouts *timeouts = borrow->timeouts;
    struct search search = {
        .borrow = borrow,
        .pick = pick,
        .wait = wait_begin(timeouts, timeouts->safe_point_ns, "a thread to reach a safe point")};
    perch_error *error = list_candidates(&search);
    if (!error)
        error = keep_looking(&search);
    if (perch_error_code(error) == PERCH_ERROR_TIMEOUT && !borrow->longest_pause)
        error = error_first(give_up(&search), error);
    perch_error_free(search.rejection);
    free(search.candidates);
    return error;
}
