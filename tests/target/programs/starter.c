/* Does what its argument names before the C library's constructors have run. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

extern char entry[] __asm__("_start");

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static int leave(void *unused)
{
    return unused != NULL;
}

static void await_line(void)
{
    char line[16];
    if (write(1, "done\n", 5) < 0 || read(0, line, sizeof line) < 0)
        _exit(1);
}

static long make_child(const char *way)
{
    static _Alignas(16) char stack[1 << 16];
    if (strcmp(way, "share-memory") == 0)
        return clone(leave, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL);
    return fork();
}

static void start_early(int count, char **words, char **environment)
{
    (void)count;
    int status = 0;
    if (getauxval(AT_ENTRY) != (size_t)entry)
        _exit(2);
    if (strcmp(words[1], "stall") == 0) {
        environ = environment;
        pthread_create(&(pthread_t){0}, NULL, idle, NULL);
        await_line();
    } else if (make_child(words[1]) > 0 && (waitpid(-1, &status, __WALL) < 0 || status)) {
        _exit(1);
    }
}

__attribute__((section(".preinit_array"), used)) static __typeof__(&start_early) first =
    start_early;

int main(int count, char **words)
{
    (void)count;
    dprintf(1, "<%s>\n", program_invocation_short_name);
    if (strcmp(words[1], "stall") == 0)
        await_line();
    return 0;
}
