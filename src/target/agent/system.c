/* The few system services that the agent needs, all through the target's syscall(3). */
#include "target/agent/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define SECOND 1000000000L
#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

long system_call(long number, long a, long b, long c, long d, long e, long f)
{
    /* The fork handlers run on the program's threads. */
    int *location = LIBC->errno_location(), before = *location;
    long result = LIBC->syscall(number, a, b, c, d, e, f);
    if (result == -1)
        result = -*location;
    *location = before;
    return result;
}

uint64_t deadline_in(uint32_t ms)
{
    struct timespec now = {0};
    SYSTEM_CALL(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    return (uint64_t)(now.tv_sec * SECOND + now.tv_nsec + ms * (SECOND / 1000));
}

bool sleep_on(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline)
{
    struct timespec limit = {(long)deadline / SECOND, (long)deadline % SECOND};
    return SYSTEM_CALL(SYS_futex, word, FUTEX_WAIT_BITSET, expected, &limit, NULL,
                       FUTEX_BITSET_MATCH_ANY) != -ETIMEDOUT;
}

void await_change(_Atomic uint32_t *word, uint32_t value, uint32_t ms)
{
    uint64_t deadline = deadline_in(ms);
    while (atomic_load(word) == value && sleep_on(word, value, deadline))
        continue;
}

void wake_all(_Atomic uint32_t *word)
{
    SYSTEM_CALL(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

void set_synchronous_signals(int how)
{
    uint64_t set = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) |
                   SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS);
    /* One that is pending is the program's, which has blocked it in all its threads. */
    uint64_t pending = 0;
    if (how == SIG_UNBLOCK)
        SYSTEM_CALL(SYS_rt_sigpending, &pending, sizeof pending);
    set &= ~pending;
    SYSTEM_CALL(SYS_rt_sigprocmask, how, &set, NULL, sizeof set);
}

uint64_t inode_of(int fd)
{
    struct stat file;
    file.st_ino = 0;
    SYSTEM_CALL(SYS_fstat, fd, &file);
    return file.st_ino;
}

void close_own(int fd, uint64_t inode)
{
    if (inode_of(fd) == inode)
        SYSTEM_CALL(SYS_close, fd);
}

long sealed_copy(const char *name, const void *bytes, size_t size)
{
    long fd = SYSTEM_CALL(SYS_memfd_create, name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return fd;
    /* Only a memfd takes seals: had the program taken the number over, we would not write. */
    long result = SYSTEM_CALL(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK);
    if (result < 0)
        return result;
    uint64_t inode = inode_of((int)fd);
    for (size_t done = 0; result >= 0 && done < size; done += (size_t)result)
        result = SYSTEM_CALL(SYS_pwrite64, fd, (const char *)bytes + done, size - done, done);
    if (result >= 0)
        result = SYSTEM_CALL(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL);
    if (result >= 0)
        return fd;
    close_own((int)fd, inode);
    return result;
}

size_t text_length(const char *text)
{
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}

void append_text(char *buffer, size_t size, const char *text)
{
    size_t used = text_length(buffer);
    while (*text && used + 1 < size)
        buffer[used++] = *text++;
    buffer[used] = '\0';
}
