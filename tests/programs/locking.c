/* Inside libc, the allocator or the loader, or in a signal handler, for much of the time. */
#include "scenario.h"

#include <dlfcn.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static void idle(void)
{
    pause();
}

static void start_idlers(void)
{
    for (long i = 0; i < (parameter ? parameter : 1); i++)
        repeat_on_thread(idle);
}

static void start_heap_users(void)
{
    repeat_on_thread(use_heap);
    repeat_on_thread(use_heap);
}

static void load_and_unload(void)
{
    void *library = dlopen("libresolv.so.2", RTLD_NOW);
    EXPECT(library && dlsym(library, "ns_get16") && dlclose(library) == 0);
    compute(300);
}

static void start_loader(void)
{
    repeat_on_thread(load_and_unload);
}

static int dawdle(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)info, (void)size, (void)context;
    void *volatile block = malloc(100);
    free(block);
    poll(NULL, 0, 1);
    return 1;
}

/* Asleep in a callback, with the lock that the other thread's dlopen waits for. */
static void in_loader_callback(void)
{
    dl_iterate_phdr(dawdle, NULL);
    poll(NULL, 0, 1);
}

static void change_group(void)
{
    EXPECT(setgid(getgid()) == 0);
    compute(10000);
}

static volatile long group_changes;

static void change_group_and_rest(void)
{
    EXPECT(setgid(getgid()) == 0);
    group_changes++;
    usleep(1500);
}

static void start_group_changer(void)
{
    repeat_on_thread(change_group_and_rest);
}

/* For the session's tests. Each change ends a pause. */
void scenario_await_changes(long count)
{
    for (count += group_changes; group_changes < count;)
        pause();
}

/* Often in the vDSO or the PLT, from which a stack is hard to unwind. */
static int read_clock_for_good(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)info, (void)size, (void)context;
    for (;; finish_step()) {
        clock_ns();
        for (int i = 0; i < 20; i++)
            sched_getcpu();
    }
    return 1;
}

static void enter_loader_callback(void)
{
    dl_iterate_phdr(read_clock_for_good, NULL);
}

static void fork_and_load(void)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        alarm(20);
        use_heap();
        load_and_unload();
        _exit(0);
    }
    EXPECT(waitpid(child, &status, 0) == child);
    if (status)
        dprintf(STDOUT_FILENO, "the child ended with wait status %#x\n", status);
    EXPECT(status == 0);
}

static void *finish_at_once(void *unused)
{
    return unused;
}

static void churn_threads(void)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, finish_at_once, NULL) == 0 &&
           pthread_join(thread, NULL) == 0);
    compute(2000);
}

static void sleep_in_handler(int number)
{
    (void)number;
    poll(NULL, 0, 2);
}

/* With a second thread, malloc takes its locks. That thread is busy in libc, and so of no use. */
static void start_sleepy_alarm(void)
{
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    repeat_on_thread(use_heap);
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
    signal(SIGALRM, sleep_in_handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
}

/* Queued signals carry 1, 2, 3 and so on; each hundredth goes to stdout. */
static void check_order(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    static int expected = 1;
    EXPECT(info->si_code == SI_QUEUE && info->si_value.sival_int == expected);
    if (expected++ % 100 == 0)
        EXPECT(write(STDOUT_FILENO, "hundred\n", 8) == 8);
}

static void catch_queue(void)
{
    sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = check_order, .sa_flags = SA_SIGINFO},
              NULL);
}

static void spin(void)
{
    compute(100000);
}

const struct scenario locking[] = {
    {"heap", NULL, use_heap},
    {"heap-threads", start_heap_users, use_heap},
    {"loader", NULL, load_and_unload},
    {"loader-callback", start_loader, in_loader_callback},
    {"setgid", start_idlers, change_group},
    {"rare-setgid", start_group_changer, spin},
    {"always-in-callback", enter_loader_callback, NULL},
    {"fork", start_idlers, fork_and_load},
    {"thread-churn", NULL, churn_threads},
    {"sleepy-handler", start_sleepy_alarm, use_heap},
    {"queue", catch_queue, spin},
    {"threads", start_idlers, spin},
    {0},
};
