#include "session/tracee.h"

#include "process/access.h"
#include "session/syscalls.h"

#include <errno.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/wait.h>

/* With TRACESYSGOOD, a syscall stop that outlives its tracer turns into no real signal. */
#define OPTIONS (PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC)
#define SYSCALL_STOP (SIGTRAP | 0x80)

/* Most stops come within microseconds, sooner than a sleeping processor wakes. */
#define SPIN_TIME (40 * MICROSECOND)
#define NAP_TIME (15 * MICROSECOND)
#define NAPPING_TIME (2 * MILLISECOND)

static perch_error *thread_gone(const struct tracee *tracee)
{
    perch_error *error = process_check_patiently(tracee->process, 20 * MILLISECOND);
    return error ? error
                 : error_new(PERCH_ERROR_EXITED, "thread %d of process %d has exited", tracee->tid,
                             tracee->process->pid);
}

perch_error *tracee_failure(const struct tracee *tracee, const char *action)
{
    if (errno == ESRCH)
        return thread_gone(tracee);
    return error_ptrace(errno, action, tracee->tid);
}

perch_error *tracee_seize(struct tracee *tracee, const struct process *process, pid_t tid,
                          pid_t *tracer)
{
    tracee->process = process;
    tracee->tid = tid;
    /* EPERM also stands for a thread that is exiting, and for a tracer that has since left. */
    for (int attempt = 0; attempt < 16; attempt++) {
        if (ptrace(PTRACE_SEIZE, tid, 0, OPTIONS) == 0) {
            tracee->state = TRACEE_RUNNING;
            return NULL;
        }
        if (errno != EPERM && errno != ESRCH)
            return tracee_failure(tracee, "seize");
        struct task_status status;
        if (!procfs_status(tid, &status) || status.state == 'Z' || status.state == 'X')
            return error_first(process_check(process),
                               error_new(PERCH_ERROR_EXITED, "thread %d has exited", tid));
        *tracer = access_tracer_of(tid);
        if (*tracer)
            return access_explain_tracer(process->pid, *tracer);
    }
    return access_explain_denial(process->pid, tid);
}

/* A dead tracee holds up its parent's wait, or an exec, until its tracer has seen it. */
static void let_go_of_corpse(struct tracee *tracee)
{
    struct task_stat stat;
    bool callers_child = tracee->tid == tracee->process->pid && procfs_stat(tracee->tid, &stat) &&
                         stat.parent == getpid();
    siginfo_t info;
    if (!callers_child)
        waitid(P_PID, (id_t)tracee->tid, &info, WEXITED | WNOHANG | __WALL);
    watch_end(&tracee->watch);
    tracee->state = TRACEE_FREE;
}

static void undo_interruption(struct tracee *tracee)
{
    if (arch_result(&tracee->registers) != -EINTR)
        return;
    const struct space *space = &tracee->process->space;
    struct syscall_site site = arch_syscall_site(space, &tracee->registers);
    struct user_regs_struct registers = tracee->registers;
    if (site.phase == CALL_FINISHED && syscall_fails_on_stop(site.number) &&
        arch_undo_failure(tracee->tid, space, &registers))
        error_discard(tracee_set_registers(tracee, &registers));
}

/* /dev/zero, /dev/random and /dev/urandom. */
static bool is_endless_device(pid_t tid, int fd)
{
    char path[64];
    struct stat file;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, fd);
    /* A stat of the file itself could wait for a hung file system. */
    char name[16] = "";
    return readlink(path, name, sizeof name - 1) > 0 && starts_with(name, "/dev/") &&
           stat(path, &file) == 0 && S_ISCHR(file.st_mode) &&
           (file.st_rdev == makedev(1, 5) || file.st_rdev == makedev(1, 8) ||
            file.st_rdev == makedev(1, 9));
}

/* A stop ends a large read of zeros or of random bytes early. Reading them again loses nothing. */
static void undo_short_read(struct tracee *tracee)
{
    const struct space *space = &tracee->process->space;
    struct user_regs_struct registers = tracee->registers;
    long number = arch_traced_call(&registers);
    if ((number != SYS_read && number != SYS_getrandom) || arch_result(&registers) <= 0)
        return;
    struct syscall_site site = arch_syscall_site(space, &registers);
    if (site.phase != CALL_FINISHED ||
        (uint64_t)site.result >= site.arguments[number == SYS_read ? 2 : 1] ||
        !arch_repeat_call(tracee->tid, space, &registers))
        return;
    /* On aarch64 the first argument is known only now. */
    int fd = (int)arch_syscall_site(space, &registers).arguments[0];
    if (number == SYS_getrandom || is_endless_device(tracee->tid, fd))
        tracee->repeats_read = error_discard(tracee_set_registers(tracee, &registers));
}

static void detach(struct tracee *tracee)
{
    if (ptrace(PTRACE_DETACH, tracee->tid, 0, tracee->signal) != 0)
        let_go_of_corpse(tracee);
    tracee->state = TRACEE_FREE;
    tracee->signal = 0;
}

/* Returns false if the thread has left the program. */
static bool enter_stop(struct tracee *tracee, int status)
{
    int event = status >> 8, signal = status & 0xff;
    struct iovec registers = {&tracee->registers, sizeof tracee->registers};
    /*
     * The stop has not been consumed, so the next wait tries again. If the thread was killed, that
     * wait reports its exit instead.
     */
    if (ptrace(PTRACE_GETREGSET, tracee->tid, NT_PRSTATUS, &registers) != 0)
        return true;
    tracee->signal = 0;
    if (event == PTRACE_EVENT_STOP)
        tracee->state = signal == SIGTRAP ? TRACEE_AT_EVENT : TRACEE_AT_GROUP_STOP;
    else if (event == PTRACE_EVENT_CLONE)
        tracee->state = TRACEE_AT_CLONE;
    else if (signal == SYSCALL_STOP || event)
        tracee->state = TRACEE_AT_SYSCALL;
    else {
        tracee->state = TRACEE_AT_SIGNAL;
        tracee->signal = signal;
    }
    /* A traced thread is woken even by a signal that it ignores. */
    if (tracee->state == TRACEE_AT_EVENT || tracee->state == TRACEE_AT_GROUP_STOP ||
        tracee->state == TRACEE_AT_SIGNAL)
        undo_interruption(tracee);
    if (tracee->state == TRACEE_AT_EVENT)
        undo_short_read(tracee);
    watch_end(&tracee->watch);
    if (event == PTRACE_EVENT_EXEC)
        detach(tracee);
    return event != PTRACE_EVENT_EXEC;
}

/*
 * WNOWAIT leaves the report in place: if we die at a signal's stop, the kernel still delivers it,
 * and the exit status of a caller's child stays the caller's.
 */
static bool poll_report(struct tracee *tracee)
{
    siginfo_t info = {0};
    int flags = WSTOPPED | WEXITED | WNOWAIT | WNOHANG | __WALL;
    bool failed = waitid(P_PID, (id_t)tracee->tid, &info, flags) != 0;
    if (failed ? errno != ECHILD : !info.si_pid)
        return true;
    if (!failed && info.si_code == CLD_TRAPPED)
        return enter_stop(tracee, info.si_status);
    let_go_of_corpse(tracee);
    return false;
}

/* Finds what waitid does not tell: a stop that the caller's wait took, or a dead main thread. */
static bool poll_unreported(struct tracee *tracee)
{
    siginfo_t info;
    if (ptrace(PTRACE_GETSIGINFO, tracee->tid, 0, &info) == 0) {
        bool from_ptrace = info.si_code > 0xff || info.si_code == SYSCALL_STOP;
        return enter_stop(tracee, from_ptrace ? info.si_code : info.si_signo);
    }
    struct task_stat stat;
    bool is_zombie = procfs_stat(tracee->tid, &stat) && stat.state == 'Z';
    /* After another thread's exec, the main thread's id belongs to that one. */
    if (!is_zombie && error_discard(process_check(tracee->process)))
        return true;
    let_go_of_corpse(tracee);
    return false;
}

perch_error *tracee_wait(struct tracee *tracee, struct wait *wait, uint64_t longest)
{
    for (uint64_t started = now_ns();;) {
        uint32_t bell = atomic_load(&tracee->watch.bell);
        uint64_t waited = now_ns() - started;
        if (!poll_report(tracee) ||
            (tracee->state == TRACEE_RUNNING && waited > NAPPING_TIME && !poll_unreported(tracee)))
            return thread_gone(tracee);
        if (tracee->state != TRACEE_RUNNING)
            return NULL;
        if (waited < MIN(SPIN_TIME, longest))
            continue;
        perch_error *error = wait_check(wait);
        if (error || waited >= longest)
            return error;
        if (waited < NAPPING_TIME)
            sleep_ns(NAP_TIME + waited / 16);
        else
            watch_sleep(&tracee->watch, tracee->tid, bell, MIN(wait_slice(wait), longest - waited));
    }
}

static void restart(struct tracee *tracee, enum __ptrace_request request)
{
    /* This fails only for a thread that was killed, which the next wait reports. */
    ptrace(request, tracee->tid, 0, tracee->signal);
    tracee->state = TRACEE_RUNNING;
    tracee->signal = 0;
}

void tracee_resume(struct tracee *tracee, bool trace_syscalls)
{
    restart(tracee, trace_syscalls ? PTRACE_SYSCALL : PTRACE_CONT);
}

void tracee_pass(struct tracee *tracee)
{
    restart(tracee, tracee->state == TRACEE_AT_GROUP_STOP ? PTRACE_LISTEN : PTRACE_CONT);
}

/*
 * A failure to read the thread's status means that it has died, unless perch itself lacks
 * descriptors or memory.
 */
static bool has_died(pid_t tid)
{
    struct task_stat stat;
    return procfs_stat(tid, &stat) ? stat.state == 'Z' : errno == ENOENT || errno == ESRCH;
}

void tracee_tend(struct tracee *tracee)
{
    if (tracee->state == TRACEE_RUNNING) {
        if (poll_report(tracee) && (tracee->state != TRACEE_RUNNING || poll_unreported(tracee)) &&
            tracee->state != TRACEE_RUNNING)
            tracee_pass(tracee);
        return;
    }
    if (tracee->state != TRACEE_FREE && has_died(tracee->tid))
        let_go_of_corpse(tracee);
}

perch_error *tracee_interrupt(struct tracee *tracee)
{
    if (ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0) != 0 && errno != ESRCH)
        return tracee_failure(tracee, "interrupt");
    return NULL;
}

perch_error *tracee_halt(struct tracee *tracee, const struct timeouts *timeouts)
{
    struct wait wait = wait_begin(timeouts, timeouts->step_ns, "a thread of the target to stop");
    while (tracee->state != TRACEE_AT_EVENT && tracee->state != TRACEE_AT_GROUP_STOP) {
        if (tracee->state == TRACEE_FREE)
            return thread_gone(tracee);
        perch_error *error = tracee_interrupt(tracee);
        if (!error && tracee->state != TRACEE_RUNNING)
            tracee_resume(tracee, false);
        if (error || (error = tracee_wait(tracee, &wait, UINT64_MAX)))
            return error;
    }
    return NULL;
}

void tracee_release(struct tracee *tracee, const struct timeouts *timeouts)
{
    struct timeouts brief = {.step_ns = MIN(timeouts->step_ns, SECOND)};
    if (tracee->state == TRACEE_RUNNING)
        error_discard(tracee_halt(tracee, &brief));
    if (tracee->state != TRACEE_RUNNING && tracee->state != TRACEE_FREE)
        detach(tracee);
    watch_end(&tracee->watch);
    tracee->state = TRACEE_FREE;
}

perch_error *tracee_set_registers(struct tracee *tracee, const struct user_regs_struct *registers)
{
    struct iovec set = {(void *)registers, sizeof *registers};
    if (ptrace(PTRACE_SETREGSET, tracee->tid, NT_PRSTATUS, &set) != 0)
        return tracee_failure(tracee, "set the registers of");
    tracee->registers = *registers;
    return NULL;
}

perch_error *tracee_set_signal_mask(struct tracee *tracee, uint64_t mask)
{
    if (ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof mask, &mask) != 0)
        return tracee_failure(tracee, "set the signal mask of");
    return NULL;
}

perch_error *tracee_block_signal(struct tracee *tracee, int signal, bool block)
{
    uint64_t mask;
    if (ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof mask, &mask) != 0)
        return tracee_failure(tracee, "read the signal mask of");
    return tracee_set_signal_mask(tracee,
                                  block ? mask | signal_bit(signal) : mask & ~signal_bit(signal));
}

void tracee_follow_clones(struct tracee *tracee, bool follow)
{
    ptrace(PTRACE_SETOPTIONS, tracee->tid, 0, OPTIONS | (follow ? PTRACE_O_TRACECLONE : 0));
}

uint64_t tracee_rseq_area(const struct tracee *tracee)
{
    enum { GET_RSEQ_CONFIGURATION = 0x420f }; /* Linux 5.13 */
    uint64_t configuration[3] = {0};
    ptrace((enum __ptrace_request)GET_RSEQ_CONFIGURATION, tracee->tid, sizeof configuration,
           configuration);
    return configuration[0];
}

bool tracee_has_faulted(const struct tracee *tracee, siginfo_t *info)
{
    if (tracee->state != TRACEE_AT_SIGNAL || ptrace(PTRACE_GETSIGINFO, tracee->tid, 0, info) != 0)
        return false;
    if (info->si_signo == SIGABRT)
        return info->si_code == SI_TKILL;
    return info->si_code > 0 && (SYNCHRONOUS_SIGNALS & signal_bit(info->si_signo));
}

perch_error *tracee_fault_error(const siginfo_t *info)
{
    return error_new(PERCH_ERROR_FAULT,
                     "the call crashed in the target (%s, address %p) and was abandoned; the "
                     "target runs on, but the function may have left a lock held",
                     strsignal(info->si_signo), info->si_signo == SIGABRT ? NULL : info->si_addr);
}
