/* The part of the command line that commands share, parsed. Each keeps its own options itself. */
#ifndef PERCH_CLI_ARGUMENTS_H
#define PERCH_CLI_ARGUMENTS_H

#include "cli/options.h"
#include "process/procfs.h"

#include <stdio.h>

enum status { STATUS_DONE, STATUS_FAILED, STATUS_USAGE, STATUS_REFUSED };

#define FOREVER UINT64_MAX

struct command_entry;

struct arguments {
    const char *name;
    const struct command *command;
    struct pid_list pids;
    const char *slurm_job;
    bool tree, follow, strict;
    char *const *program; /* after "--" */
    struct words operands;

    uint64_t duration_ns, timeout_ns;
    bool allow_seccomp, no_python, json, quiet, help;
    unsigned verbosity;
    struct words outputs;
};

/* Moves past the options of logging, which may come before the command. Returns a status. */
int arguments_parse_leading(char ***words);

/* Reads the words after the command. Returns NULL, with `*status` set, if there is no more to do.
 */
const struct arguments *arguments_parse(const struct command_entry *entry, char **words,
                                        int *status);

/* Prints the mistake and where help is, and returns STATUS_USAGE. */
PRINTF_LIKE(2) int usage_error(const struct arguments *arguments, const char *format, ...);

#endif
