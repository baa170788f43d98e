#include "session/cloned_thread.h"

#include <sched.h>
#include <sys/ptrace.h>

enum { MOST_PROCESSORS = 8192 };

/*
 * Lets the thread use the processors that perch itself was given. The kernel still keeps it inside
 * its own cpuset.
 */
static void move_to_our_processors(pid_t tid)
{
    cpu_set_t theirs[MOST_PROCESSORS / CPU_SETSIZE], ours[MOST_PROCESSORS / CPU_SETSIZE];
    if (sched_getaffinity(tid, sizeof theirs, theirs) != 0 ||
        sched_getaffinity(0, sizeof ours, ours) != 0)
        return;
    CPU_AND_S(sizeof theirs, theirs, theirs, ours);
    CPU_XOR_S(sizeof ours, ours, ours, theirs);
    if (CPU_COUNT_S(sizeof ours, ours) > 0)
        sched_setaffinity(tid, sizeof ours, ours);
}

pid_t cloned_thread_receive(const struct tracee *parent)
{
    unsigned long message = 0;
    if (ptrace(PTRACE_GETEVENTMSG, parent->tid, 0, &message) != 0 || !message)
        return 0;
    pid_t tid = (pid_t)message;
    int policy = sched_getscheduler(tid);
    if (policy == SCHED_FIFO || policy == SCHED_RR)
        sched_setscheduler(tid, SCHED_OTHER, &(struct sched_param){0});
    move_to_our_processors(tid);
    return tid;
}

bool cloned_thread_release(pid_t tid)
{
    return !tid || ptrace(PTRACE_DETACH, tid, 0, 0) == 0;
}
