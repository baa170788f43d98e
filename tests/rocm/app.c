/* Stands in for a HIP program. With an argument, it also has a child: "exec" or "fork". */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

void stand_in_start(void);
int stand_in_register(void);

static void report(int number)
{
    /* NOLINTNEXTLINE(bugprone-signal-handler): the process only ever waits */
    dprintf(STDOUT_FILENO, "Attachment test process %d received signal %d\n", getpid(), number);
    if (number == SIGINT)
        _exit(0);
}

static void start_runtime(int number)
{
    (void)number;
    /* NOLINTNEXTLINE(bugprone-signal-handler): the process only ever waits */
    dprintf(STDOUT_FILENO, "registration %s\n", stand_in_register() ? "works" : "would hang");
}

int main(int argc, char **argv)
{
    stand_in_start();
    if (argc > 1 && fork() == 0 && strcmp(argv[1], "exec") == 0)
        execl(argv[0], argv[0], (char *)NULL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    signal(SIGINT, report);
    signal(SIGWINCH, report);
    signal(SIGTRAP, report);
    signal(SIGUSR1, start_runtime);
    /* Once it is ready, ROCm may call setenv on another thread, which getenv would not survive. */
    const char *changes_group = getenv("APP_CHANGES_GROUP");
    dprintf(STDOUT_FILENO, "ready %d\n", getpid());
    for (unsigned count = 1; changes_group && setgid(getgid()) == 0; count++)
        if (count % 100 == 0)
            dprintf(STDOUT_FILENO, "changed\n");
    for (;;)
        pause();
}
