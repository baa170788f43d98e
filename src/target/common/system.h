/* System calls for any thread: they go past libc, and leave errno alone. */
#ifndef PERCH_TARGET_COMMON_SYSTEM_H
#define PERCH_TARGET_COMMON_SYSTEM_H

#include "machine_runtime.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

#pragma GCC visibility push(hidden)

/* Returns a negative errno on failure. */
#define SYSTEM_CALL(...) SYSTEM_CALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYSTEM_CALL_PADDED(n, a, b, c, d, e, f, ...)                                               \
    machine_system_call(n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* Zeroed private memory, in place of whatever is at `address` unless that is NULL. May be NULL. */
void *system_map(void *address, size_t size);
void system_unmap(void *address, size_t size);

/* Maps such memory only if nothing is there. */
bool system_fill_gap(void *address, size_t size);

/* In nanoseconds. It works also where the program has forbidden itself the cycle counter. */
uint64_t system_unix_time(void);

/* Whether the eight bytes at an address can be read. */
bool system_can_read(uintptr_t address);

/* Whether a word can be written. The kernel tries it, with an atomic operation that changes
 * nothing. */
bool system_can_write(void *address);

/* Slower, and false if in doubt. But even a narrow sandbox allows this call, as any lock needs it.
 */
bool system_would_fault(uintptr_t address);

/* Cleared if some thread has a seccomp filter of its own, which the attach has not checked, and in
 * a forked child. */
extern bool system_may_use_futex;

/* Returns after a millisecond, or sooner if the word does not hold `value` or is woken. */
void system_nap_on(_Atomic uint32_t *word, uint32_t value);
void system_nap(void);
void system_wake(_Atomic uint32_t *word);

#pragma GCC visibility pop

#endif
