/*
 * The processes that a run stands for, as they fork, exec and end. All is learnt from outside, so
 * no process waits for perch, and none inherits anything. Only the loop's thread uses it.
 */
#ifndef PERCH_COLLECT_FAMILY_H
#define PERCH_COLLECT_FAMILY_H

#include "collect/births.h"
#include "process/procfs.h"

enum standing {
    RELATIVE_WAITING, /* its program is offered at each look */
    RELATIVE_SERVED,  /* by a member of the run */
    RELATIVE_PASSED,  /* until its next exec */
};

struct relative {
    pid_t pid, inner_id;
    enum standing standing;
    struct task_stat stat; /* as of the latest look, unless it is served */
    uint64_t found_at;     /* its present program */
    uint64_t update_at;
};

/* What a command wants to do about a waiting relative. */
enum response {
    RESPONSE_NONE,
    RESPONSE_LATER,
    RESPONSE_START,
    RESPONSE_ADD, /* start it, although it is being recorded already */
};

/* A forked child that has not exec'd by this age is taken for a worker. */
#define IDLE_WORKER_AGE (500 * MILLISECOND)

struct family {
    bool follows; /* otherwise it keeps only the targets, and notices that they have children */
    struct table relatives;
    struct births births;
    struct pid_list everyone; /* all of /proc at the latest listing, ascending */
    long latest_pid;
    uint64_t listed_at, look_cost_ns;

    bool has_had_children;
    uint64_t programs_seen;     /* in /proc, apart from the targets' first */
    uint64_t programs_recorded; /* of those; the sources count them */
    uint64_t forks_begun_late;  /* children that found no slot in a nursery, and were attached */
    uint64_t forks_that_loaded; /* children in a nursery that called dlopen */
};

/* Before the targets are listed, so that no process is born unseen in between. */
void family_begin(struct family *family, bool follows);
void family_free(struct family *family);

void family_add_target(struct family *family, pid_t pid, enum standing standing);

/* Finds what has changed, and offers the waiting. Returns the time until the next look. */
uint64_t family_look(struct family *family,
                     enum standing (*offer)(void *context, const struct relative *relative),
                     void *context);

/* The same, without offers. */
void family_update(struct family *family);

/* For a served relative whose member has left, with this error. */
void family_release(struct family *family, pid_t pid, const perch_error *error);

/* Whether a child that has just gone is known to have exec'd first. */
bool family_saw_exec(struct family *family, pid_t pid);

/* NULL if it is none. */
const struct relative *family_find(const struct family *family, pid_t pid);

/* Goes through the living; `cursor` starts at 0. */
const struct relative *family_next(const struct family *family, size_t *cursor);

/* How many programs began during the run and are in no row. Sets `*exact` unless it is a minimum.
 */
uint64_t family_missed(const struct family *family, bool *exact);

/*
 * Whether a tool's thread can be started in it. `unshare` and `setns` fail in a process that has a
 * second thread, and a seccomp filter may kill that thread, so it must be past setting itself up.
 * A forked child is taken to be, once it has threads of its own, has computed for a while, or has
 * lived for `patience_ns`.
 */
bool relative_has_settled(const struct relative *relative, uint64_t patience_ns);

#endif
