/* What a blocked thread waits for, from the arguments of its system call. */
#ifndef PERCH_THREADS_CAUSE_H
#define PERCH_THREADS_CAUSE_H

#include "process/process.h"
#include "threads/activity.h"
#include "threads/census.h"

/* The memory around a futex: enough for any lock of glibc's or musl's that it may be part of. */
struct futex_surroundings {
    uint32_t before[4], from[6];
};

struct wait_cause {
    const char *kind; /* docs/waiting.md lists them */
    char call[32];
    char object[400];
    uint64_t address; /* of a lock in memory */
    pid_t holder_pid, holder_tid;
    bool timed;
    struct futex_surroundings futex;
    uint64_t holder_at; /* the word of the lock that names the holder, or 0 */
    uint32_t holder_id;
};

struct waiter {
    const struct process *process;
    struct census *census;
    pid_t tid;
    struct kernel_entry entry;
};

/* Reads all that it needs of the target. The result holds if the thread has not run meanwhile. */
void cause_read(const struct waiter *waiter, struct wait_cause *cause);

/*
 * Only the thread's innermost functions tell for sure what a futex is part of. Their names end
 * with a NULL, and an unknown one is empty.
 */
void cause_explain_futex(const struct waiter *waiter, const char *const *functions,
                         struct wait_cause *cause);

/* Whether the memory of the lock still says what it did. */
bool cause_still_holds(const struct space *memory, const struct wait_cause *cause);

/* ---- Between this folder's files ---- */

PRINTF_LIKE(2) void cause_append(struct wait_cause *cause, const char *format, ...);

/* Such as "process 41 (cat)". */
void cause_append_process(struct wait_cause *cause, pid_t pid);

void cause_read_futex(const struct waiter *waiter, struct wait_cause *cause);
void cause_read_descriptor(const struct waiter *waiter, struct wait_cause *cause);
void cause_read_poll(const struct waiter *waiter, struct wait_cause *cause);
void cause_read_select(const struct waiter *waiter, struct wait_cause *cause);
void cause_read_epoll(const struct waiter *waiter, struct wait_cause *cause);
void cause_read_file_lock(const struct waiter *waiter, struct wait_cause *cause);

/* What a descriptor links to. Returns false, and an empty text, if it is closed. */
bool descriptor_target(pid_t tid, int fd, char *text, size_t size);

/*
 * The process in whose way a request of `waiter` for a lock on `inode` stands, by the text of
 * /proc/locks, which it cuts into lines. -1 if the lock belongs to an open file, 0 if unknown.
 */
pid_t file_lock_holder(char *locks, pid_t waiter, uint64_t inode);

#endif
