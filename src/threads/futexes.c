/*
 * What a futex is part of, and who holds that. A holder is named only if the lock's memory is what
 * libc would have left there, and the id in it is that of a live thread that can reach the lock.
 */
#include "process/maps.h"
#include "threads/cause.h"

#include <inttypes.h>
#include <linux/futex.h>

/* The words of glibc's pthread_mutex_t, and the bits that its kind may have. */
enum { MUTEX_LOCK, MUTEX_COUNT, MUTEX_OWNER, MUTEX_USERS, MUTEX_KIND };
enum { CONTENDED = 2, ROBUST = 16, PLAIN_KIND_BITS = 3 | 128 | 256 | 512 };

/* Words of its pthread_rwlock_t: waiters sleep on one of two, and the writer's id follows. */
enum { RWLOCK_PHASE_FUTEX = 2, RWLOCK_WRITERS_FUTEX = 3, RWLOCK_WRITER = 6 };

/* musl's mutex starts with its type, and its thread has its id two words before the joiner's futex.
 */
enum { MUSL_TYPE_BITS = 15, MUSL_TID_BEFORE = 2, MUSL_LAST_STATE = 3, BEFORE = 4 };

void cause_read_futex(const struct waiter *waiter, struct wait_cause *cause)
{
    const struct space *space = &waiter->process->space;
    struct futex_surroundings *futex = &cause->futex;
    cause->address = waiter->entry.arguments[0];
    if (!space_read(space, cause->address - sizeof futex->before, futex, sizeof *futex))
        space->read_some(space, cause->address, futex->from, sizeof futex->from);
}

bool cause_still_holds(const struct space *memory, const struct wait_cause *cause)
{
    uint32_t word;
    return !cause->holder_at || (space_read(memory, cause->holder_at, &word, sizeof word) &&
                                 (word & FUTEX_TID_MASK) == cause->holder_id);
}

static bool passes_through(const char *const *functions, const char *part)
{
    for (; *functions; functions++)
        if (strstr(*functions, part))
            return true;
    return false;
}

static bool maps_same_memory(pid_t waiter, uint64_t address, pid_t other)
{
    struct maps ours = {0}, theirs = {0};
    bool same = false;
    if (error_discard(maps_read(&ours, waiter)) && error_discard(maps_read(&theirs, other))) {
        const struct mapping *lock = maps_find(&ours, address);
        for (size_t i = 0; lock && lock->shared && i < theirs.count; i++)
            same |= theirs.items[i].shared && theirs.items[i].inode == lock->inode;
    }
    maps_free(&ours);
    maps_free(&theirs);
    return same;
}

static bool set_holder(const struct waiter *waiter, uint32_t inner_id, struct wait_cause *cause)
{
    pid_t process = 0;
    pid_t tid = census_thread(waiter->census, waiter->tid, (pid_t)inner_id, &process);
    bool is_private = waiter->entry.arguments[1] & FUTEX_PRIVATE_FLAG;
    if (!tid || (process != waiter->process->pid &&
                 (is_private || !maps_same_memory(waiter->tid, cause->address, tid))))
        return false;
    cause->holder_pid = process;
    cause->holder_tid = tid;
    return true;
}

/* The owner's id by the layout of each kind of mutex; 0 if it has none, -1 if none fits. */
static int64_t mutex_owner(const struct waiter *waiter, const struct futex_surroundings *futex,
                           bool by_name)
{
    const uint32_t *words = futex->from;
    uint32_t operation = (uint32_t)waiter->entry.arguments[1] & (uint32_t)FUTEX_CMD_MASK;
    uint32_t expected = (uint32_t)waiter->entry.arguments[2], id = words[0] & FUTEX_TID_MASK;
    enum { LOCK_PI2 = 13 };
    if (operation == FUTEX_LOCK_PI || operation == LOCK_PI2)
        return id;
    if (expected & FUTEX_WAITERS && words[0] == expected) {
        if (words[MUTEX_KIND] & ROBUST && words[MUTEX_OWNER] == id)
            return id;
        /* musl records no owner in a mutex of the default type. */
        if (by_name)
            return futex->before[BEFORE - 1] & MUSL_TYPE_BITS ? id : 0;
    }
    if (expected != CONTENDED || words[MUTEX_KIND] & ~(uint32_t)PLAIN_KIND_BITS ||
        words[MUTEX_LOCK] > CONTENDED)
        return -1;
    /* It is changing hands. */
    if (!words[MUTEX_LOCK] || !words[MUTEX_OWNER])
        return 0;
    return words[MUTEX_USERS] ? (int64_t)words[MUTEX_OWNER] : -1;
}

static bool explain_mutex(const struct waiter *waiter, bool by_name, struct wait_cause *cause)
{
    int64_t owner = mutex_owner(waiter, &cause->futex, by_name);
    bool held = owner > 0 && set_holder(waiter, (uint32_t)owner, cause);
    if (!held && !by_name)
        return false;
    bool in_futex = waiter->entry.arguments[2] != CONTENDED;
    if (owner >= 0) {
        size_t word = in_futex ? MUTEX_LOCK : MUTEX_OWNER;
        cause->holder_at = cause->address + word * sizeof(uint32_t);
        cause->holder_id = cause->futex.from[word] & FUTEX_TID_MASK;
    }
    cause->kind = "mutex";
    cause_append(cause, "mutex %#" PRIx64, cause->address);
    if (owner < 0)
        cause_append(cause, " (holder unknown: the mutex is corrupt)");
    else if (owner && !held)
        cause_append(cause, " (holder unknown: its owner has exited, was left behind by a fork, "
                            "or the mutex is corrupt)");
    return true;
}

static void explain_rwlock(const struct waiter *waiter, struct wait_cause *cause)
{
    /* The lock is aligned to 8 bytes, so the address tells which of its futexes this is. */
    size_t word = cause->address % 8 ? RWLOCK_WRITERS_FUTEX : RWLOCK_PHASE_FUTEX;
    uint32_t expected = (uint32_t)waiter->entry.arguments[2];
    bool is_glibc = expected == 2 || expected == 3;
    cause->kind = "rwlock";
    if (is_glibc) {
        uint32_t writer = cause->futex.from[RWLOCK_WRITER - word];
        set_holder(waiter, writer, cause);
        cause->address -= word * sizeof(uint32_t);
        cause->holder_at = cause->address + RWLOCK_WRITER * sizeof(uint32_t);
        cause->holder_id = writer & FUTEX_TID_MASK;
    }
    cause_append(cause, "read-write lock %#" PRIx64, cause->address);
}

/* glibc's joiner sleeps on the thread's id, which the kernel clears with a wake that is not
 * private. */
static bool explain_join(const struct waiter *waiter, bool by_name, struct wait_cause *cause)
{
    uint32_t operation = (uint32_t)waiter->entry.arguments[1];
    uint32_t expected = (uint32_t)waiter->entry.arguments[2];
    uint32_t id = 0;
    if ((operation & ~(uint32_t)FUTEX_CLOCK_REALTIME) == FUTEX_WAIT_BITSET)
        id = cause->futex.from[0] == expected ? expected : 0;
    else if (by_name)
        id = expected > MUSL_LAST_STATE ? expected : cause->futex.before[BEFORE - MUSL_TID_BEFORE];
    if (id && set_holder(waiter, id, cause) && cause->holder_pid != waiter->process->pid)
        cause->holder_pid = cause->holder_tid = 0;
    if (!cause->holder_tid && !by_name)
        return false;
    cause->kind = "join";
    cause_append(cause, "the end of a thread");
    return true;
}

static const struct {
    const char *function_part, *kind, *object;
} without_holder[] = {
    {"pthread_cond_", "condition", "condition variable"},
    {"sem_wait", "semaphore", "semaphore"},
    {"sem_timedwait", "semaphore", "semaphore"},
    {"sem_clockwait", "semaphore", "semaphore"},
    {"pthread_barrier_", "barrier", "barrier"},
    {"lll_lock_wait_private", "mutex", "libc's own lock"},
};

void cause_explain_futex(const struct waiter *waiter, const char *const *functions,
                         struct wait_cause *cause)
{
    if (!cause->address)
        return;
    bool joins = passes_through(functions, "pthread_") && passes_through(functions, "join");
    if (passes_through(functions, "pthread_rwlock_")) {
        explain_rwlock(waiter, cause);
        return;
    }
    /* A condition variable's waiter takes its mutex back inside the same call. */
    if (explain_mutex(waiter, passes_through(functions, "pthread_mutex_"), cause))
        return;
    for (size_t i = 0; i < COUNT_OF(without_holder); i++) {
        if (passes_through(functions, without_holder[i].function_part)) {
            cause->kind = without_holder[i].kind;
            cause_append(cause, "%s", without_holder[i].object);
            return;
        }
    }
    explain_join(waiter, joins, cause);
}
