/* Uses up the trace tool's cells with brief threads, and then gives a dead thread's id to a new
 * one. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

enum { BRIEF_THREADS = 13000, CALLS = 1000 };

static pid_t latest, wanted;
static sem_t called;

__attribute__((noinline)) static void *call(void *count)
{
    latest = gettid();
    if (wanted && latest != wanted)
        return NULL;
    /* The heir's first call comes from a place of its own, and the rest from its forerunner's. */
    if (wanted)
        getppid();
    for (long i = 0; i < (long)count; i++)
        getppid();
    return NULL;
}

static void *keep_the_stack(void *unused)
{
    getppid();
    sem_post(&called);
    pause();
    return unused;
}

static void run_thread(long calls)
{
    pthread_t thread;
    pthread_create(&thread, NULL, call, (void *)calls);
    pthread_join(thread, NULL);
}

/* This sets the counter of the program's own pid namespace. */
static int make_next_id(pid_t id)
{
    FILE *file = getpid() == 1 ? fopen("/proc/sys/kernel/ns_last_pid", "w") : NULL;
    return file && fprintf(file, "%d", id - 1) > 0 && fclose(file) == 0;
}

int main(void)
{
    char line[32];
    pthread_t keeper;
    sem_init(&called, 0, 0);
    while (puts("done") >= 0 && fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
        for (int i = 0; i < BRIEF_THREADS; i++)
            run_thread(1);
        pid_t dead = latest;
        pthread_create(&keeper, NULL, keep_the_stack, NULL);
        sem_wait(&called);
        for (wanted = dead, latest = 0; latest != dead; run_thread(CALLS))
            if (!make_next_id(dead))
                return 1;
    }
    return 0;
}
