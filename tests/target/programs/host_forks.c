/* The actions of host.c that fork. */
#include "host.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MARK = 42 };

static volatile char *filled[200];

static void fill_holes(void)
{
    for (size_t i = 0; i < sizeof filled / sizeof *filled; i++) {
        filled[i] = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        *filled[i] = MARK;
    }
}

static volatile sig_atomic_t forks_left, is_child;

static void fork_and_go_on(int number)
{
    (void)number;
    int status = 0;
    if (forks_left <= 0 || (is_child = fork() == 0))
        return;
    expect(wait(&status) > 0 && status == 0, "a child that was forked in a handler");
    forks_left--;
}

/* The children return from the handler into whatever it interrupted. */
void fork_in_handler(long count)
{
    forks_left = (int)count;
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = fork_and_go_on, .sa_flags = SA_RESTART},
              NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    while (forks_left > 0 && !is_child) {
        void *volatile block = malloc((size_t)helper_step(1));
        free(block);
    }
    if (is_child)
        _exit(0);
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
}

/* The child runs no fork handler. It takes over, and fills the holes that its parent's maps left.
 */
void become_raw_child(long unused)
{
    (void)unused;
    if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0))
        _exit(wait(NULL) < 0);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    fill_holes();
}

void read_filled(long unused)
{
    (void)unused;
    for (size_t i = 0; i < sizeof filled / sizeof *filled; i++)
        expect(*filled[i] == MARK, "the child's memory");
}

/* The child takes over, and ends with the input. */
void become_child(long unused)
{
    (void)unused;
    if (fork())
        _exit(wait(NULL) < 0);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}

/* Before the attach, so that this handler runs ahead of perch's. */
void map_in_children(long unused)
{
    (void)unused;
    pthread_atfork(NULL, NULL, fill_holes);
}

static sem_t has_churned;

static void *churn_and_stay(void *keeps_on)
{
    churn(1);
    sem_post(&has_churned);
    while (keeps_on)
        churn(1);
    for (;;)
        pause();
    return NULL;
}

/* The last thread is busy, and comes too late for a record in the tool's table of threads. */
void fork_in_crowd(long count)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    sem_init(&has_churned, 0, 0);
    for (int left = 5000; left--; sem_wait(&has_churned))
        expect(!pthread_create(&(pthread_t){0}, &small, churn_and_stay, left ? NULL : &has_churned),
               "a thread");
    for (int status = 0; count--; usleep(3000)) {
        if (fork() == 0) {
            read_filled(0);
            _exit(0);
        }
        expect(wait(&status) > 0 && status == 0, "a child");
    }
}
