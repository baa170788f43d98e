/* In a signal handler that never returns. The parameter names the code that it interrupted. */
#include "scenario.h"

#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static void stay(int number)
{
    (void)number;
    for (;; finish_step()) {
        nap();
        use_heap();
    }
}

static void catch_alarm(void (*handler)(int), int flags)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

static void set_alarm(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 50000}}, NULL);
}

static void in_raise(void)
{
    raise(SIGALRM);
}

static void in_kill(void)
{
    kill(getpid(), SIGALRM);
}

static void in_select(void)
{
    set_alarm();
    select(0, NULL, NULL, NULL, NULL);
}

static void in_restarting_read(void)
{
    int ends[2];
    char byte;
    set_alarm();
    EXPECT(pipe(ends) == 0 && read(ends[0], &byte, 1) == 1);
}

static void in_condition_wait(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    set_alarm();
    for (;;)
        pthread_cond_wait(&never, &mutex);
}

/* PostgreSQL 15 keeps its signals blocked, except around its select. */
static void in_unblocking(void)
{
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigprocmask(SIG_BLOCK, &alarm, NULL);
    raise(SIGALRM);
    sigprocmask(SIG_UNBLOCK, &alarm, NULL);
}

static void in_own_code(void)
{
    set_alarm();
    for (;;)
        compute(1000);
}

static void wait_in_handler(int number)
{
    (void)number;
    in_select();
}

static void in_another_handler(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = wait_in_handler}, NULL);
    raise(SIGUSR1);
}

static void on_alternate_stack(void)
{
    static char stack[1 << 18];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    catch_alarm(stay, SA_ONSTACK);
    in_raise();
}

static int wait_for_good(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)info, (void)size, (void)context;
    for (;;)
        pause();
    return 1;
}

static void *stay_in_callback(void *unused)
{
    dl_iterate_phdr(wait_for_good, NULL);
    return unused;
}

/* The other thread holds the loader's lock, so that perch cannot take it instead. */
static void on_alternate_stack_with_thread(void)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, stay_in_callback, NULL) == 0);
    on_alternate_stack();
}

static int call_back(struct dl_phdr_info *info, size_t size, void *action)
{
    (void)info, (void)size;
    ((void (*)(void))action)();
    return 1;
}

static void in_loader_callback(void)
{
    dl_iterate_phdr(call_back, (void *)in_select);
}

static void in_handler_in_loader_callback(void)
{
    dl_iterate_phdr(call_back, (void *)in_another_handler);
}

/* libc's formatting code faults on the pointer, so the handler starts in the middle of it. */
static void fault_in_libc(void (*handler)(int))
{
    char text[8];
    const char *volatile nowhere = (const char *)8;
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler}, NULL);
    EXPECT(snprintf(text, sizeof text, "%s.", nowhere) < 0);
}

static void in_libc(void)
{
    fault_in_libc(stay);
}

static void allocate_and_stay(int number)
{
    (void)number;
    for (;; finish_step()) {
        nap();
        for (uint64_t end = clock_ns() + 30000000; clock_ns() < end;)
            use_heap();
    }
}

/* Most looks find the handler itself in the allocator, which is not why none can succeed. */
static void in_libc_and_busy(void)
{
    fault_in_libc(allocate_and_stay);
}

/* The parent stays only to pass the child's status on. */
static void fork_and_stay(int number)
{
    int status;
    pid_t child = fork();
    if (child > 0)
        _exit(waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 9);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    stay(number);
}

static void forked_in_select(void)
{
    catch_alarm(fork_and_stay, 0);
    in_select();
}

static void enter_handler(void)
{
    static const struct {
        const char *name;
        void (*enter)(void);
    } places[] = {
        {"raise", in_raise},
        {"kill", in_kill},
        {"select", in_select},
        {"read", in_restarting_read},
        {"condition", in_condition_wait},
        {"unblocking", in_unblocking},
        {"own-code", in_own_code},
        {"handler", in_another_handler},
        {"alternate-stack", on_alternate_stack},
        {"forked", forked_in_select},
        {"alternate-stack-with-thread", on_alternate_stack_with_thread},
        {"loader-callback", in_loader_callback},
        {"handler-in-loader-callback", in_handler_in_loader_callback},
        {"libc", in_libc},
        {"libc-and-busy", in_libc_and_busy},
    };
    catch_alarm(stay, SA_RESTART);
    for (size_t i = 0; i < sizeof places / sizeof *places; i++)
        if (strcmp(places[i].name, parameter_text) == 0)
            places[i].enter();
    EXPECT(!"the handler runs and stays");
}

const struct scenario handlers[] = {
    {"handler", enter_handler, NULL},
    {"always-in-handler", in_libc, NULL},
    {0},
};
