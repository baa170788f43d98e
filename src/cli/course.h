/* The course of attach, trace, cpu and heap: start on every target, wait, stop, finish. */
#ifndef PERCH_CLI_COURSE_H
#define PERCH_CLI_COURSE_H

#include "attach/launch.h"
#include "cli/targets.h"

struct run;

struct run_steps {
    /* These two run concurrently. `stop` is called for every member that started. */
    perch_error *(*start)(struct run *run, struct member *member);
    perch_error *(*stop)(struct run *run, struct member *member);
    /* An error ends the member: that it has exited or was detached is no failure of the run. */
    perch_error *(*poll)(struct run *run, struct member *member);
    /* These may be NULL. An error of any but the last ends the run early. */
    perch_error *(*prepare)(struct run *run); /* before any target is touched */
    perch_error *(*begin)(struct run *run);
    perch_error *(*tick)(struct run *run);
    perch_error *(*finish)(struct run *run);
};

struct run {
    struct targets targets;
    const struct run_steps *steps;
    void *context;
    uint64_t tick_ns; /* the steps may change it */
    bool immediate;   /* stop without waiting */
    struct launch launch;
    uint64_t started_at;
    bool begun, failed;
};

/* Returns the exit status. */
int run_command(struct run *run, const struct arguments *arguments);

/* Whether an error says that the target, or the tool in it, has gone of its own accord. */
bool is_natural_end(const perch_error *error);

#endif
