/*
 * Preloaded into perch, it kills perch just before a step: before write number KILL_AT_WRITE, or
 * before ptrace request number KILL_AT_REQUEST, counted from the end of the attach itself.
 */
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

static void step(const char *variable, _Atomic int *count)
{
    const char *limit = getenv(variable);
    if (limit && ++*count == atoi(limit))
        raise(SIGKILL);
}

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    static _Atomic int count;
    step("KILL_AT_WRITE", &count);
    return syscall(SYS_pwrite64, fd, bytes, size, offset);
}

long ptrace(enum __ptrace_request request, ...)
{
    static _Atomic int count, detaches;
    va_list list;
    va_start(list, request);
    pid_t tid = va_arg(list, pid_t);
    void *address = va_arg(list, void *), *data = va_arg(list, void *);
    va_end(list);
    if (detaches)
        step("KILL_AT_REQUEST", &count);
    detaches += request == PTRACE_DETACH;
    return syscall(SYS_ptrace, request, tid, address, data);
}
