/* A pthread_create that, like one starved of libc's lock, gets nowhere on a traced side thread. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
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

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                   void *argument)
{
    if (gettid() != getpid()) {
        dprintf(STDOUT_FILENO, "starving\n");
        while (is_traced())
            usleep(1000);
    }
    typeof(pthread_create) *next = dlsym(RTLD_NEXT, "pthread_create");
    return next(thread, attributes, start, argument);
}
