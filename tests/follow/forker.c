/* Has children in various ways. It reads "ACTION COUNT" lines, and answers each with "done". */
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <spawn.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { CALLS = 100, BLOCKS = 10, BLOCK_SIZE = 1000 };

static char *spinner[] = {NULL, "spin", NULL};
static void *volatile kept;

static double seconds(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

__attribute__((noinline)) static void spin(double duration)
{
    for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + duration;
         seconds(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (volatile int i = 0; i < 100000; i++)
            continue;
}

__attribute__((noinline)) static void work(void)
{
    for (int i = 0; i < CALLS; i++)
        getppid();
    for (int i = 0; i < BLOCKS; i++)
        kept = malloc(BLOCK_SIZE);
}

static void reap(pid_t child)
{
    int status = -1;
    if (waitpid(child, &status, 0) < 0 || status) {
        printf("a child failed with status %#x\n", status);
        exit(1);
    }
}

static pid_t start(void (*body)(void))
{
    pid_t child = fork();
    if (child == 0) {
        body();
        _exit(0);
    }
    return child;
}

static void nothing(void)
{
}

static void two_generations(void)
{
    work();
    reap(start(work));
}

static void brief_spin(void)
{
    const char *stretch = getenv("STRETCH");
    spin(0.025 * (stretch ? atoi(stretch) : 1));
}

static void spin_and_wait(void)
{
    spin(0.004);
    raise(SIGSTOP);
}

/* The child is left unreaped, once it has ended or stopped. */
static void leave_child(void (*body)(void))
{
    siginfo_t info;
    waitid(P_PID, (id_t)start(body), &info, WEXITED | WSTOPPED | WNOWAIT);
}

static void daemon_body(void)
{
    usleep(50000);
    work();
    spin(0.2);
    puts("the orphan has finished");
    fflush(stdout);
}

static void leave_orphan(void)
{
    setsid();
    start(daemon_body);
}

/* Works until the file "end" appears. */
static void linger(void)
{
    while (access("end", F_OK) != 0) {
        work();
        usleep(5000);
    }
}

static void exec_spinner(void)
{
    execv(spinner[0], spinner);
    _exit(2);
}

#define KILL_ON(call)                                                                              \
    BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)

/* What a container's runtime does. Unsharing the memory fails if there is a second thread. */
static void enter_sandbox(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        KILL_ON(futex),
        KILL_ON(madvise),
        KILL_ON(process_vm_readv),
        KILL_ON(memfd_create),
        KILL_ON(gettid),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    for (int fd = 0; fd < 1024; fd++)
        close(fd);
    usleep(100000);
    if (unshare(CLONE_VM) != 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) != 0)
        _exit(1);
    work();
    reap(start(work));
    execl(spinner[0], spinner[0], "exit", NULL);
    _exit(2);
}

/* As `ulimit -v` does in a script. */
static void limit_addresses(void)
{
    const struct rlimit limit = {1 << 30, 1 << 30};
    if (setrlimit(RLIMIT_AS, &limit) != 0 || !(kept = malloc(200 << 20)))
        _exit(1);
    work();
}

static void lock_memory(void)
{
    struct rusage usage;
    mlockall(MCL_CURRENT);
    if (getrusage(RUSAGE_SELF, &usage) != 0 || usage.ru_maxrss > 200 << 10)
        _exit(1);
    work();
}

static void load_library(void)
{
    if (!dlopen("libm.so.6", RTLD_NOW))
        _exit(1);
}

static void enter_pid_namespace(void)
{
    if (unshare(CLONE_NEWPID) != 0)
        _exit(1);
    reap(start(daemon_body));
}

static void spawn_spinner(void)
{
    pid_t child = 0;
    posix_spawn(&child, spinner[0], NULL, NULL, spinner, environ);
    reap(child);
}

/* Its children all end just before it does. */
static void end_with_children(int count)
{
    setpgid(0, 0);
    for (int i = 0; i < count; i++)
        leave_child(spin_and_wait);
    kill(0, SIGCONT);
    while (wait(NULL) > 0)
        continue;
}

static void act(const char *action)
{
    static const struct {
        const char *name;
        void (*body)(void);
    } children[] = {{"nothing", nothing},       {"work", work},
                    {"nest", two_generations},  {"spin", brief_spin},
                    {"orphan", leave_orphan},   {"exec", exec_spinner},
                    {"sandbox", enter_sandbox}, {"namespace", enter_pid_namespace},
                    {"limit", limit_addresses}, {"lock", lock_memory},
                    {"load", load_library}};
    for (size_t i = 0; i < sizeof children / sizeof *children; i++)
        if (strcmp(action, children[i].name) == 0)
            reap(start(children[i].body));
    if (strcmp(action, "spawn") == 0)
        spawn_spinner();
    else if (strcmp(action, "linger") == 0)
        start(linger);
    else if (strcmp(action, "leave-ended") == 0)
        leave_child(brief_spin);
    else if (strcmp(action, "leave-stopped") == 0)
        leave_child(spin_and_wait);
    else if (strcmp(action, "limit-self") == 0)
        limit_addresses();
    else if (strcmp(action, "reap") == 0)
        reap(-1);
}

static double children_seconds(void)
{
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

int main(int count, char **words)
{
    spinner[0] = words[0];
    for (int round = 0; count > 1 && strcmp(words[1], "spin") == 0 && round < 30; round++) {
        work();
        spin(0.005);
        usleep(10000);
    }
    if (count > 1 && strcmp(words[1], "crowd") == 0) {
        end_with_children(100);
        printf("all used %f\n", seconds(CLOCK_PROCESS_CPUTIME_ID) + children_seconds());
    }
    if (count > 1)
        return 0;
    char action[32] = "";
    int times = 0;
    do {
        double began = seconds(CLOCK_MONOTONIC), used = children_seconds();
        for (int i = 0; i < times; i++)
            act(action);
        printf("took %f, children used %f, done\n", seconds(CLOCK_MONOTONIC) - began,
               children_seconds() - used);
        fflush(stdout);
    } while (scanf("%31s %d", action, &times) == 2);
    return 0;
}
