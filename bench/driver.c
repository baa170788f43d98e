/* usage: driver ACTION PID [ADDRESS]. Times what needs libperch; prints ns for each round. */
#include <perch/perch.h>
#include <rocprofiler-sdk-rocattach/rocattach.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 41, SIZE = 64 << 20 };

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static bool one_stop(pid_t pid)
{
    return ptrace(PTRACE_SEIZE, pid, 0, 0) == 0 && ptrace(PTRACE_INTERRUPT, pid, 0, 0) == 0 &&
           waitpid(pid, NULL, __WALL) == pid && ptrace(PTRACE_DETACH, pid, 0, 0) == 0;
}

int main(int argc, char **argv)
{
    static char buffer[SIZE];
    perch_session *session;
    pid_t pid = argc > 2 ? (pid_t)strtol(argv[2], NULL, 10) : 0;
    uint64_t address = argc > 3 ? strtoull(argv[3], NULL, 10) : 0;
    if (perch_session_open(pid, NULL, &session))
        return 2;
    for (int round = 0; round < ROUNDS; round++) {
        usleep(2000);
        double start = now();
        bool worked;
        if (strcmp(argv[1], "stop") == 0)
            worked = one_stop(pid);
        else if (strcmp(argv[1], "rocattach") == 0)
            worked = !rocattach_attach(pid) && !rocattach_detach(pid);
        else if (strcmp(argv[1], "read") == 0)
            worked = !perch_session_read(session, address, buffer, SIZE);
        else
            worked = process_vm_readv(pid, &(struct iovec){buffer, SIZE}, 1,
                                      &(struct iovec){(void *)address, SIZE}, 1, 0) == SIZE;
        if (!worked)
            return 1;
        printf("%.0f\n", now() - start);
    }
    return 0;
}
