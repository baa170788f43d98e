/*
 * A pthread_create that gets nowhere on a traced side thread, like one starved of libc's lock, or
 * that meets EARLY_SIGNALS instead. Like a sanitizer's, it waits for the new thread.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_traced(void)
{
    char status[1024] = "";
    int fd = open("/proc/thread-self/status", O_RDONLY);
    bool traced = read(fd, status, sizeof status - 1) > 0 && !strstr(status, "TracerPid:\t0");
    close(fd);
    return traced;
}

static void *(*real_start)(void *);
static _Atomic bool started;

static void *announce(void *argument)
{
    started = true;
    return real_start(argument);
}

static void raise_many(int count)
{
    sigset_t harmless;
    sigemptyset(&harmless);
    sigaddset(&harmless, SIGWINCH);
    pthread_sigmask(SIG_UNBLOCK, &harmless, NULL);
    while (count--)
        raise(SIGWINCH);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                   void *argument)
{
    typeof(pthread_create) *next = dlsym(RTLD_NEXT, "pthread_create");
    if (gettid() == getpid())
        return next(thread, attributes, start, argument);
    dprintf(STDOUT_FILENO, "starving\n");
    const char *early = getenv("EARLY_SIGNALS");
    raise_many(early ? (int)strtol(early, NULL, 10) : 0);
    while (!early && is_traced())
        usleep(1000);
    real_start = start;
    started = false;
    int failure = next(thread, attributes, announce, argument);
    raise_many(1);
    while (!failure && !started)
        usleep(100);
    return failure;
}
