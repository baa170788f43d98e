/* A command is one file that defines a `struct command`, and one line of commands.c. */
#ifndef PERCH_CLI_COMMANDS_H
#define PERCH_CLI_COMMANDS_H

#include "cli/arguments.h"

#include <limits.h>

/* Each trait brings some shared options, whose values are in `struct arguments`. */
enum trait {
    TAKES_TARGETS = 1 << 0,  /* -p, --tree, --slurm-job, --strict, --timeout, -v, -q */
    TAKES_OPERANDS = 1 << 1, /* words that are no options, -v, -q */
    LASTS = 1 << 2,          /* -d, -f, and -- COMMAND as the target */
    ATTACHES = 1 << 3,       /* --allow-seccomp */
    PRINTS_JSON = 1 << 4,    /* --json */
    WRITES_STACKS = 1 << 5,  /* -o, in every format */
    WRITES_CALLS = 1 << 6,   /* -o, in the formats that need no stacks */
    /* The first operand starts a program that replaces perch, so signals are left alone. */
    BECOMES_PROGRAM = 1 << 7,
    SHOWS_PYTHON = 1 << 8, /* --no-python */
    WRITES_PAGE = 1 << 9,  /* -o, for a page alone */
};

struct command {
    int (*run)(const struct arguments *arguments); /* returns the exit status */
    unsigned traits;
    const struct option_entry *options; /* its own; may be NULL */
    const char *duration;               /* the default of -d; NULL for until Ctrl-C */
    const char *details;                /* the end of its help */
};

struct command_entry {
    const char *name, *synopsis, *summary;
    const struct command *command; /* NULL if the other of the two programs has it */
};

/* The whole of either program. `elsewhere` is called for a command that only the other one has. */
int commands_main(char **argv, int (*elsewhere)(char **argv));

/* Finds one of perch's own files, beside the running program or in its installation. */
MUST_CHECK perch_error *find_own_file(const char *name, char path[PATH_MAX]);

#endif
