/* Does something before the C library's constructors have run: "fork", or "stall" until a line. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void start_early(int count, char **words, char **environment)
{
    (void)count, (void)environment;
    char line[16];
    int status = 0;
    if (strcmp(words[1], "fork") == 0) {
        if (fork() > 0 && (wait(&status) < 0 || status))
            _exit(1);
        return;
    }
    pthread_create(&(pthread_t){0}, NULL, idle, NULL);
    if (write(1, "done\n", 5) < 0 || read(0, line, sizeof line) < 0)
        _exit(1);
}

__attribute__((section(".preinit_array"), used)) static __typeof__(&start_early) first =
    start_early;

int main(int count, char **words)
{
    (void)count;
    char line[16];
    printf("%s an environment\n", getenv("PATH") ? "has" : "lacks");
    if (strcmp(words[1], "fork") == 0)
        return 0;
    clearenv();
    return puts("done") < 0 || fflush(stdout) || read(0, line, sizeof line) < 0;
}
