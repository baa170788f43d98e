#include "session/all_threads.h"

#include "process/access.h"
#include "session/syscalls.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define SLOW_TO_STOP (300 * MICROSECOND)
#define LONGEST_HOLD (250 * MILLISECOND)
#define KEEP_TRYING (4 * SECOND)

struct attempt {
    struct all_threads *threads;
    all_threads_job *job;
    void *context;
    uint64_t began; /* of the pause */
    bool job_ran;
    perch_error *result;
};

static bool is_known(const struct all_threads *threads, size_t hint, pid_t tid)
{
    for (size_t i = 0; i < threads->count; i++)
        if (threads->items[(hint + i) % threads->count].tracee.tid == tid)
            return true;
    return tid == threads->already_held;
}

static perch_error *seize(struct all_threads *threads, pid_t tid)
{
    struct held_thread *thread = APPEND(threads->items, threads->count);
    if (!thread)
        return error_no_memory();
    struct task_stat stat;
    if (procfs_stat(tid, &stat) && stat.kernel_worker) {
        *thread = (struct held_thread){.tracee.tid = tid, .state = HOLD_GONE};
        return NULL;
    }
    pid_t tracer = 0;
    perch_error *error = tracee_seize(&thread->tracee, threads->process, tid, &tracer);
    if (error)
        thread->state = HOLD_GONE;
    if (perch_error_code(error) != PERCH_ERROR_EXITED)
        return error;
    perch_error_free(error);
    return NULL;
}

static perch_error *seize_new_threads(struct all_threads *threads)
{
    struct pid_list list = {0};
    perch_error *error = NULL;
    if (!procfs_list(&list, "/proc/%d/task", threads->process->pid))
        error = error_system(errno, "cannot list the threads of process %d", threads->process->pid);
    for (size_t i = 0; !error && i < list.count; i++)
        if (!is_known(threads, i, list.ids[i]))
            error = seize(threads, list.ids[i]);
    pid_list_free(&list);
    return error;
}

/* A call that maps memory or makes a thread must end first. After vfork, a child runs our code. */
static void look_in_kernel(struct held_thread *thread)
{
    struct task_stat stat;
    char line[256], *at;
    if (!procfs_stat(thread->tracee.tid, &stat))
        return;
    if (stat.state == 'Z')
        thread->state = HOLD_GONE;
    if (stat.state != 'D' ||
        !procfs_read_line(line, sizeof line, "/proc/%d/syscall", thread->tracee.tid))
        return;
    long number = strtol(line, &at, 10);
    if (at == line || number < 0 || number == SYS_rt_sigreturn || syscall_is_housekeeping(number))
        return;
    for (int argument = 0; argument < 6; argument++)
        strtoull(at, &at, 16);
    thread->sp = strtoull(at, &at, 16);
    thread->pc = strtoull(at, &at, 16);
    thread->state = HOLD_IN_KERNEL;
}

static void poll_thread(struct held_thread *thread, struct wait *wait)
{
    struct tracee *tracee = &thread->tracee;
    siginfo_t info = {0};
    bool failed =
        waitid(P_PID, (id_t)tracee->tid, &info, WSTOPPED | WEXITED | WNOWAIT | WNOHANG | __WALL);
    /* tracee_wait would linger over a thread that has exited, to see whether all have. */
    if (failed || (info.si_pid && info.si_code != CLD_TRAPPED))
        tracee_tend(tracee);
    else if (info.si_pid)
        error_discard(tracee_wait(tracee, wait, 0));
    else if (wait_elapsed(wait) > SLOW_TO_STOP)
        look_in_kernel(thread);
    if (tracee->state == TRACEE_FREE) {
        thread->state = HOLD_GONE;
    } else if (tracee->state != TRACEE_RUNNING) {
        thread->state = HOLD_STOPPED;
        thread->pc = arch_pc(&tracee->registers);
        thread->sp = arch_sp(&tracee->registers);
    }
}

static perch_error *await_stops(struct all_threads *threads, struct wait *wait)
{
    for (;;) {
        pid_t awaited = 0;
        for (struct held_thread *thread = threads->items; thread < threads->items + threads->count;
             thread++) {
            if (thread->state == HOLD_AWAITED)
                poll_thread(thread, wait);
            if (thread->state == HOLD_AWAITED)
                awaited = thread->tracee.tid;
        }
        if (!awaited)
            return NULL;
        if (wait_elapsed(wait) > LONGEST_HOLD)
            return error_new(PERCH_ERROR_TIMEOUT,
                             "thread %d does not stop, and code is changed only while all threads "
                             "do; try again when it has left the kernel",
                             awaited);
        sleep_ns(15 * MICROSECOND + wait_elapsed(wait) / 16);
    }
}

/* A thread may start another until it has stopped, so the list is read until it has no news. */
static perch_error *stop_all(struct attempt *attempt)
{
    struct all_threads *threads = attempt->threads;
    struct timeouts timeouts = timeouts_of(0, NULL, NULL);
    perch_error *error = seize_new_threads(threads);
    struct wait wait = wait_begin(&timeouts, KEEP_TRYING, "the target's threads to stop");
    attempt->began = now_ns();
    for (size_t stopped = 0; !error && stopped < threads->count;) {
        for (; !error && stopped < threads->count; stopped++)
            if (threads->items[stopped].state == HOLD_AWAITED)
                error = tracee_interrupt(&threads->items[stopped].tracee);
        if (!error && !(error = await_stops(threads, &wait)))
            error = seize_new_threads(threads);
    }
    return process_explain(threads->process, error);
}

/* Those that have yet to stop come last, so that nobody waits for them. */
static void release_all(struct attempt *attempt)
{
    struct all_threads *threads = attempt->threads;
    struct timeouts timeouts = timeouts_of(0, NULL, NULL);
    struct wait wait = wait_begin(&timeouts, KEEP_TRYING, "the target's threads to stop");
    for (size_t i = 0; i < threads->count; i++)
        if (threads->items[i].state == HOLD_STOPPED)
            tracee_release(&threads->items[i].tracee, &timeouts);
    threads->longest_pause = MAX(threads->longest_pause, now_ns() - attempt->began);
    for (bool any = true; any && wait_elapsed(&wait) < SECOND;) {
        any = false;
        for (struct held_thread *thread = threads->items; thread < threads->items + threads->count;
             thread++) {
            if (thread->state == HOLD_GONE || thread->tracee.state != TRACEE_RUNNING)
                continue;
            error_discard(tracee_interrupt(&thread->tracee));
            poll_thread(thread, &wait);
            if (thread->state == HOLD_STOPPED)
                tracee_release(&thread->tracee, &timeouts);
            any |= thread->tracee.state == TRACEE_RUNNING;
        }
        if (any)
            sleep_ns(50 * MICROSECOND);
    }
}

static void *hold_and_work(void *argument)
{
    struct attempt *attempt = argument;
    struct all_threads *threads = attempt->threads;
    prctl(PR_SET_NAME, TRACER_THREAD_NAME);
    prctl(PR_SET_TIMERSLACK, 1);
    attempt->result = stop_all(attempt);
    if (!attempt->result && !(attempt->result = process_check(threads->process))) {
        attempt->job_ran = true;
        attempt->result = attempt->job(threads, attempt->context);
    }
    release_all(attempt);
    free(threads->items);
    threads->items = NULL;
    threads->count = 0;
    return NULL;
}

/*
 * An exec waits until the tracer has reaped the threads that it killed, and meanwhile keeps that
 * tracer waiting in its next PTRACE_SEIZE. Any thread of ours may do the reaping.
 */
static void reap_dead_threads(pid_t pid)
{
    struct pid_list list = {0};
    procfs_list(&list, "/proc/%d/task", pid);
    for (size_t i = 0; i < list.count; i++) {
        struct task_stat stat;
        siginfo_t info;
        if (list.ids[i] != pid && procfs_stat(list.ids[i], &stat) && stat.state == 'Z')
            waitid(P_PID, (id_t)list.ids[i], &info, WEXITED | WNOHANG | __WALL);
    }
    pid_list_free(&list);
}

static perch_error *run_attempt(struct attempt *attempt)
{
    pthread_t tracer;
    perch_error *error = thread_start(&tracer, hold_and_work, attempt);
    while (!error) {
        uint64_t until = unix_time_ns() + 50 * MILLISECOND;
        struct timespec deadline = {(time_t)(until / SECOND), (long)(until % SECOND)};
        if (pthread_timedjoin_np(tracer, NULL, &deadline) == 0)
            return attempt->result;
        reap_dead_threads(attempt->threads->process->pid);
    }
    return error;
}

perch_error *all_threads_run(struct all_threads *threads, all_threads_job *job, void *context)
{
    for (uint64_t started = now_ns();;) {
        struct attempt attempt = {threads, job, context, 0, false, NULL};
        perch_error *error = run_attempt(&attempt);
        enum perch_code code = perch_error_code(error);
        if (attempt.job_ran || (code != PERCH_ERROR_BUSY && code != PERCH_ERROR_TIMEOUT) ||
            now_ns() - started > KEEP_TRYING)
            return error;
        perch_error_free(error);
        sleep_ns(10 * MILLISECOND + (now_ns() - started) / 2);
    }
}
