/* Sandboxes, limits and other unusual circumstances. */
#include "scenario.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALL(name) [SYS_##name] = #name

static unsigned call_named(const char *name)
{
    static const char *const names[] = {
        CALL(mmap),       CALL(mprotect),     CALL(munmap),         CALL(mremap), CALL(madvise),
        CALL(clone3),     CALL(memfd_create), CALL(ftruncate),      CALL(fcntl),  CALL(fstat),
        CALL(newfstatat), CALL(pwrite64),     CALL(readlinkat),     CALL(openat), CALL(read),
        CALL(prctl),      CALL(reboot),       CALL(perf_event_open)};
    unsigned number = 0;
    while (!names[number] || strcmp(names[number], name) != 0)
        EXPECT(++number < sizeof names / sizeof *names);
    return number;
}

/* Applies the action to the system call that the parameter names. */
static void install_filter(unsigned action)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call_named(parameter_text), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    EXPECT(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}) == 0);
}

static void kill_for_call(void)
{
    install_filter(SECCOMP_RET_KILL_PROCESS);
}

static void trap_call(void)
{
    install_filter(SECCOMP_RET_TRAP);
}

static void fail_call(void)
{
    install_filter(SECCOMP_RET_ERRNO | ENOSYS);
}

/* Runs the command in $COMMAND under the filter. */
static void exec_filtered(void)
{
    fail_call();
    execl("/bin/sh", "sh", "-c", getenv("COMMAND"), (char *)NULL);
}

static void be_strict(void)
{
    static int ends[2] = {-1};
    char byte;
    EXPECT(ends[0] >= 0 || (pipe(ends) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0));
    EXPECT(read(ends[0], &byte, 1) == 1);
}

/* This thread is the more tempting one, but only the main thread may be borrowed. */
static void start_strict_thread(void)
{
    repeat_on_thread(be_strict);
    nap();
}

static void spin(void)
{
    compute(100000);
}

static void deny_write_execute(void)
{
    enum { SET_MDWE = 65 };
    /* A kernel before 6.3 has nothing to turn on. */
    EXPECT(prctl(SET_MDWE, 1, 0, 0, 0) == 0 || errno == EINVAL);
}

static void stop_being_dumpable(void)
{
    prctl(PR_SET_DUMPABLE, 0);
}

/* The parameter is an RLIMIT_ number. */
static void exhaust_limit(void)
{
    struct rlimit limit;
    getrlimit((int)parameter, &limit);
    limit.rlim_cur = 0;
    EXPECT(setrlimit((int)parameter, &limit) == 0);
}

static void close_descriptors(void)
{
    for (int fd = 3; fd < 8; fd++)
        close(fd);
    int own = open("/dev/null", O_RDONLY);
    compute(3000);
    close(own);
}

static void leave_main_thread(void)
{
    leave_steps_to_thread(NULL, nap);
}

static void exec_again(void)
{
    execl("/proc/self/exe", "scenario", "nap", (char *)NULL);
}

static void exec_from_handler(int number)
{
    (void)number;
    exec_again();
}

static void exec_on_signal(void)
{
    signal(SIGUSR1, exec_from_handler);
}

static void wait_for_parameter(void)
{
    usleep((useconds_t)parameter);
}

static void exit_soon(void)
{
    wait_for_parameter();
    exit(0);
}

static void exec_soon(void)
{
    wait_for_parameter();
    exec_again();
}

static void start_exiter(void)
{
    repeat_on_thread(exit_soon);
}

static void start_execer(void)
{
    repeat_on_thread(exec_soon);
}

const struct scenario surroundings[] = {
    {"filter-kill", kill_for_call, nap},
    {"filter-trap", trap_call, nap},
    {"filter-fail", fail_call, nap},
    {"filtered-command", exec_filtered, NULL},
    {"strict", NULL, be_strict},
    {"strict-thread", start_strict_thread, spin},
    {"no-write-execute", deny_write_execute, nap},
    {"not-dumpable", stop_being_dumpable, nap},
    {"limit", exhaust_limit, nap},
    {"close-all", NULL, close_descriptors},
    {"main-exited", leave_main_thread, NULL},
    {"exec-on-signal", exec_on_signal, spin},
    {"exit-soon", start_exiter, spin},
    {"exec-soon", start_execer, spin},
    {0},
};
