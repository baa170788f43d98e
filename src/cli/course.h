/* The command line's side of a run: the targets, a command to start, messages and the status. */
#ifndef PERCH_CLI_COURSE_H
#define PERCH_CLI_COURSE_H

#include "attach/launch.h"
#include "cli/following.h"
#include "cli/targets.h"

struct course {
    const struct run_steps *steps; /* their run's context is this struct */
    /* `prepare` comes before any target is touched, and `begin` once the window is open. */
    perch_error *(*prepare)(struct course *course); /* may be NULL */
    perch_error *(*begin)(struct course *course);
    perch_error *(*finish)(struct course *course); /* may be NULL */
    /* What to do about a new program. Without this step, each is started at once. */
    enum response (*consider)(struct course *course, const struct relative *relative);
    void (*close)(struct course *course); /* as the window closes; may be NULL */
    bool immediate;                       /* stop without waiting */

    struct targets targets;
    struct launch launch;
    struct run run;
    struct following following;
    bool begun, failed;
};

/* Returns the exit status. */
int course_run(struct course *course, const struct arguments *arguments);

/* For run_steps.left: says why a member has ended early, and notes a failure. */
void course_member_left(struct run *run, struct member *member);

#endif
