/*
 * The run loop: starts something on each process, keeps it going for a window of time, and stops
 * it. A start can take seconds, so the window opens only when all the first starts are over, and it
 * closes before any stop. More processes may join at any time.
 */
#ifndef PERCH_COLLECT_RUN_H
#define PERCH_COLLECT_RUN_H

#include "base/wait.h"

#include <signal.h>

enum member_phase { MEMBER_OUTSIDE, MEMBER_QUEUED, MEMBER_STARTING, MEMBER_CLOSED, MEMBER_OPEN };

/* One program in one process. After an exec, the pid can join again as a new member. */
struct member {
    pid_t pid;
    perch_error *error; /* of the latest step; its owner frees it */
    void *state;        /* the steps' own */
    bool is_followed;   /* it stands for a new program among the targets' family */
    bool is_covered;    /* it is being recorded already, so a start can only add to that */

    /* The loop's own. */
    struct run *run;
    enum member_phase phase;
    pthread_t starter;
    _Atomic bool start_is_over;
    bool is_late, was_open;
    int pidfd;
    uint64_t take_at;
};

struct run_steps {
    /* These two run on other threads, beside those of other members. */
    perch_error *(*start)(struct run *run, struct member *member);
    perch_error *(*stop)(struct run *run, struct member *member); /* only after a good start */
    /* An error ends the member. That it has exited or was detached is no failure of the run. */
    perch_error *(*poll)(struct run *run, struct member *member);
    /*
     * The loop lets go of a member that has been stopped, or whose late start has failed. Its
     * `error` says why, or is NULL at the end of the run. This step may call run_add.
     */
    void (*left)(struct run *run, struct member *member);
    /* The rest may be NULL. They must be quick, as every member waits for them. */
    void (*prepare)(struct run *run, struct member *member); /* before any window opens */
    void (*open)(struct run *run, struct member *member);
    void (*close)(struct run *run, struct member *member);
    uint64_t (*take)(struct run *run, struct member *member); /* returns the time until the next */
    perch_error *(*check)(struct run *run); /* once a round; an error ends the run */
    uint64_t (*tend)(struct run *run); /* like `take`, for the whole run; it may call run_add */
};

struct run {
    const struct run_steps *steps;
    void *context;
    /* The descriptor, or -1, becomes readable when the function, or NULL, has news. */
    bool (*is_interrupted)(void);
    int interrupt_fd;
    bool is_prompt;    /* an exec is to be found at once, even if nothing is taken */
    bool expects_more; /* the run goes on even without members */
    uint64_t tend_at;

    struct member **members;
    size_t count;
    uint64_t opened_at;
    bool is_open;
    size_t starting;
    int started_fd;
    sigset_t mask_before_starts;
};

/* Starts the first members, and waits for them. Those that fail keep their error, and stay out. */
MUST_CHECK perch_error *run_start(struct run *run, struct member *members, size_t count);

void run_open(struct run *run);

/* Serves the members until the window has lasted this long, none is left, or it is interrupted. */
MUST_CHECK perch_error *run_watch(struct run *run, uint64_t duration_ns);

/*
 * From a step on the loop's thread: starts a member in the background, and opens it when that is
 * over. It must stay valid until it has left. Fails once the window has closed.
 */
MUST_CHECK perch_error *run_add(struct run *run, struct member *member);

void run_close(struct run *run);

/* Stops every member, and frees what the run holds. */
void run_stop(struct run *run);

/* Whether an error says that the target, or the tool in it, has gone of its own accord. */
bool is_natural_end(const perch_error *error);

/* run_in_parallel, during which perch cannot be suspended with a target's thread in its hold. */
void run_unsuspended(size_t count, void (*work)(void *context, size_t index), void *context);

/* -1 on a kernel that has none. */
int open_pidfd(pid_t pid);

#endif
