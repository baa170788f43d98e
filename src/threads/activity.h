/* What the kernel tells of one thread without disturbing it. */
#ifndef PERCH_THREADS_ACTIVITY_H
#define PERCH_THREADS_ACTIVITY_H

#include "base/util.h"

struct thread_handle {
    pid_t pid, tid;
    int clock_fd; /* kept open, it is read in a microsecond, and never follows a reused id */
};

struct thread_clock {
    uint64_t running_ns, ready_ns; /* both 0 if the kernel keeps no such accounts */
    uint64_t turns; /* on a processor. While it stands, the thread has not run anew */
};

enum { NO_CALL = -1 };

/* Where a thread that is off the run queue entered the kernel. */
struct kernel_entry {
    long call; /* NO_CALL after a page fault or an interrupt */
    uint64_t arguments[6];
    uint64_t sp, pc;
};

enum thread_position { THREAD_GONE, THREAD_HIDDEN, THREAD_RUNNABLE, THREAD_BLOCKED };

struct thread_label {
    char name[64];
    char state; /* the letter that ps shows */
};

/* Without `keep`, or without a descriptor to spare, each reading opens the file anew. */
struct thread_handle thread_open(pid_t pid, pid_t tid, bool keep);
void thread_close(struct thread_handle *thread);

/* These fail if the thread has gone. */
bool thread_read_clock(const struct thread_handle *thread, struct thread_clock *clock);
bool thread_read_label(const struct thread_handle *thread, struct thread_label *label);
bool thread_count_waits(const struct thread_handle *thread, uint64_t *waits);

/* Fills in `entry` for a blocked thread. THREAD_HIDDEN leaves the cause in errno. */
enum thread_position thread_locate(const struct thread_handle *thread, struct kernel_entry *entry);

/* Whether a thread that was blocked after `before` was read has stayed so until now. */
bool thread_has_not_run(const struct thread_handle *thread, const struct thread_clock *before);

/* Innermost first, with ';' between. An ordinary user gets only the function that waits. */
void thread_read_kernel_frames(const struct thread_handle *thread, char *text, size_t size);

#endif
