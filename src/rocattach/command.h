/* rocprof-attach: what its flags and variables ask for. */
#ifndef PERCH_ROCATTACH_COMMAND_H
#define PERCH_ROCATTACH_COMMAND_H

#include "base/util.h"

#include <limits.h>

struct settings {
    pid_t pid;
    long duration_ms; /* -1: until Enter */
    bool children;
    const char *library, *tool;
    char own_library[PATH_MAX], chosen_tool[PATH_MAX];
};

/* Exits after --help, or with upstream's status after a mistake. */
void settings_read(struct settings *settings, int argc, char **argv);

PRINTF_LIKE(2) _Noreturn void quit(int status, const char *format, ...);

#endif
