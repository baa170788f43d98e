/* The command line, parsed. */
#ifndef PERCH_CLI_ARGUMENTS_H
#define PERCH_CLI_ARGUMENTS_H

#include "process/procfs.h"

#include <stdio.h>

enum status { STATUS_DONE, STATUS_FAILED, STATUS_USAGE, STATUS_REFUSED };

enum command_id { TRACE, CPU, HEAP, ATTACH, DETACH, STATUS, CHECK, CALL, REPORT, ALLOW };

#define FOREVER UINT64_MAX

struct words {
    const char **items; /* ends with NULL, unless there are none */
    size_t count;
};

struct arguments {
    enum command_id command;
    struct pid_list pids;
    const char *slurm_job;
    bool tree, strict;
    char *const *program; /* after "--" */
    struct words operands;

    uint64_t duration_ns, timeout_ns;
    bool allow_seccomp, json, quiet, help;
    unsigned verbosity;
    struct words outputs;

    struct words tools, tool_options;
    bool background, load_only, in_place;

    struct words patterns;
    bool list, timeline, pending;

    uint64_t frequency;
    const char *engine;

    uint64_t interval;
    bool exact;
};

struct command {
    const char *name, *synopsis, *summary, *details;
};

extern const struct command commands[ALLOW + 1];

/* Reads the whole command line. Returns false, with `*status` set, if there is no more to do. */
bool arguments_parse(struct arguments *arguments, char **argv, int *status);
void arguments_free(struct arguments *arguments);

/* Prints the mistake and where help is, and returns STATUS_USAGE. */
PRINTF_LIKE(2) int usage_error(const struct arguments *arguments, const char *format, ...);

#endif
