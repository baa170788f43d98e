/* One function a command. Each returns the exit status. */
#ifndef PERCH_CLI_COMMANDS_H
#define PERCH_CLI_COMMANDS_H

#include "cli/arguments.h"

#include <limits.h>

int command_attach(const struct arguments *arguments);
int command_detach(const struct arguments *arguments);
int command_status(const struct arguments *arguments);
int command_check(const struct arguments *arguments);
int command_call(const struct arguments *arguments);
int command_allow(const struct arguments *arguments);

/* These live in a second program, so that the others need not wait for its libraries to load. */
int command_trace(const struct arguments *arguments);
int command_cpu(const struct arguments *arguments);
int command_heap(const struct arguments *arguments);
int command_report(const struct arguments *arguments);

/* Finds one of perch's own files, beside the running program or in its installation. */
MUST_CHECK perch_error *find_own_file(const char *name, char path[PATH_MAX]);

#endif
