#include "target/common/system.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <time.h>

bool system_may_use_futex;

void *system_map(void *address, size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
    long result = SYSTEM_CALL(SYS_mmap, address, size, PROT_READ | PROT_WRITE, flags, -1);
    return result < 0 ? NULL : (void *)result;
}

bool system_fill_gap(void *address, size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
    return SYSTEM_CALL(SYS_mmap, address, size, PROT_READ | PROT_WRITE, flags, -1) >= 0;
}

void system_unmap(void *address, size_t size)
{
    if (address)
        SYSTEM_CALL(SYS_munmap, address, size);
}

uint64_t system_unix_time(void)
{
    struct timespec now = {0};
    SYSTEM_CALL(SYS_clock_gettime, CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/*
 * The kernel reads the signal set before it rejects the operation, so the error tells whether the
 * address is readable, and nothing changes. Unlike process_vm_readv this is quick, and a sandbox
 * that lets a program start a thread allows it.
 */
bool system_can_read(uintptr_t address)
{
    enum { NO_OPERATION = -1, SIGNAL_SET_SIZE = 8 };
    return address &&
           SYSTEM_CALL(SYS_rt_sigprocmask, NO_OPERATION, address, NULL, SIGNAL_SET_SIZE) == -EINVAL;
}

bool system_can_write(void *address)
{
    uint32_t nobody_waits = 0;
    return SYSTEM_CALL(SYS_futex, &nobody_waits, FUTEX_WAKE_OP_PRIVATE, 0, 0, address,
                       FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

/* The kernel reads the word, and returns as it holds another value, or else as the time is up. */
bool system_would_fault(uintptr_t address)
{
    enum { UNLIKELY_VALUE = 0x5bd1e995 };
    return SYSTEM_CALL(SYS_futex, address, FUTEX_WAIT_PRIVATE, UNLIKELY_VALUE,
                       &(struct timespec){0}) == -EFAULT;
}

void system_nap_on(_Atomic uint32_t *word, uint32_t value)
{
    const struct timespec millisecond = {0, 1000000};
    SYSTEM_CALL(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, &millisecond);
}

void system_nap(void)
{
    _Atomic uint32_t never_woken = 0;
    system_nap_on(&never_woken, 0);
}

void system_wake(_Atomic uint32_t *word)
{
    SYSTEM_CALL(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}
