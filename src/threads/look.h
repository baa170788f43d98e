/* One look at one thread: its stack and what it waits for, with the least force that will do. */
#ifndef PERCH_THREADS_LOOK_H
#define PERCH_THREADS_LOOK_H

#include "stacks/python/python.h"
#include "threads/cause.h"

/* What the looks at all the processes of a run share. They must be taken on one thread. */
struct observatory {
    struct census census;
    struct table frame_sizes;
    unsigned char *copy; /* of a stack */
    size_t copy_size;
};

void observatory_free(struct observatory *observatory);

struct observer {
    struct observatory *observatory;
    struct process process;
    struct address_space *space;
    struct store *store;
    struct python *python; /* may be NULL */
    uint64_t maps_due_at;
    bool is_frozen;
    uint64_t longest_pause_ns; /* 0 if no thread was stopped */
};

/* Reads the maps again, unless that has had its share of our time. */
bool observer_refresh_maps(struct observer *observer);

/* Sets `is_frozen`, and returns whether it has changed. */
bool observer_check_frozen(struct observer *observer);

struct subject {
    struct thread_handle handle;
    size_t stack_size; /* how much to copy; it grows until the stack fits */
    pid_t inner_id;    /* known only where there is a Python */
};

struct look {
    struct thread_clock clock; /* from before the look */
    struct thread_label label;
    bool blocked, is_frozen;
    bool holds_gil, waits_for_gil;
    struct kernel_entry entry; /* these two only if it is blocked */
    struct wait_cause cause;
    const char *remark; /* why the answer is partial, or NULL */
    uint64_t pause_ns;
    bool cut_transfer; /* the stop came in the middle of a large read or write */
    struct native_stack stack;
};

enum look_result {
    LOOK_DONE,
    LOOK_GONE,
    LOOK_RUNNABLE, /* only a stop could show its stack */
    LOOK_MOVED,    /* it woke, or began to wait, during the look; try again */
    LOOK_REFUSED,  /* `remark` says why */
};

/* Makes no ptrace request. Whatever the result, but for LOOK_GONE, it fills in the clock. */
enum look_result look_from_outside(struct observer *observer, struct subject *subject,
                                   struct look *look);

/* Follows a look from outside, and stops the thread only if it is still as that look found it. */
enum look_result look_by_pause(struct observer *observer, struct subject *subject,
                               struct look *look);

/*
 * The two together, tried until one holds. A blocked thread is stopped only if its stack cannot be
 * read whole otherwise, and its wait would go on as it was. The stack may be empty, with a remark.
 * Fails if the thread has gone. The subject needs only `.handle = thread_open(pid, tid, false)`.
 */
bool look_at_thread(struct observer *observer, struct subject *subject, struct look *look);

/* Whether a blocked thread has not run since the look, and its lock has the same holder. */
bool look_still_holds(struct observer *observer, const struct subject *subject,
                      const struct thread_clock *clock, const struct wait_cause *cause);

#endif
