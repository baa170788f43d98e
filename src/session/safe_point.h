/* Whether a stopped thread could call into libc and the allocator without meeting itself there. */
#ifndef PERCH_SESSION_SAFE_POINT_H
#define PERCH_SESSION_SAFE_POINT_H

#include "process/page_cache.h"
#include "process/target.h"
#include "session/tracee.h"

/* The code in which a thread may hold a lock that starting a thread needs. */
struct danger_map {
    const struct target *target;
    struct range libc, threads, loader, vdso;
    struct range runtime[3]; /* the first three with their data, where their own locks are */
    struct range allocator;  /* the module that defines malloc, unless that is libc */
    bool allocator_is_mixed; /* that module has other code too, which cannot be told from it */
    bool runtime_is_patched; /* then a thunk may hide a frame that holds a lock */
    struct range raw_syscall, barrier; /* functions of libc whose futexes are the program's own */
    struct range signalling[3];        /* functions of libc that only let a signal in */
    uint64_t locking_functions[48];
    size_t locking_count;
    struct page_cache cache;
};

/* The signal with which libc makes all threads change their ids, and waits for each to answer. */
static inline uint64_t libc_signal(const struct target *target)
{
    return signal_bit(target->libc_kind == LIBC_MUSL ? 34 : 33);
}

void danger_map_build(struct danger_map *map, const struct target *target);

/*
 * NULL at a safe point, or else what the thread is doing, to follow "it". `was_blocked` says that
 * it was asleep in the system call at `site` before it was stopped.
 */
const char *safe_point_obstacle(struct danger_map *map, const struct tracee *tracee,
                                const struct syscall_site *site, bool was_blocked);

/* NULL, or why the thread cannot be diverted at all, even for a system call. */
const char *diversion_obstacle(const struct tracee *tracee);

#endif
