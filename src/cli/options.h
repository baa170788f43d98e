/* The table of options, from which both the parser and the help are made. */
#ifndef PERCH_CLI_OPTIONS_H
#define PERCH_CLI_OPTIONS_H

#include "cli/arguments.h"

enum value_kind { SWITCH, COUNTER, TEXT, WORDS, PIDS, DURATION, NUMBER, SIZE };

#define FOR(command) (1U << (command))
#define FOR_RECORDERS (FOR(TRACE) | FOR(CPU) | FOR(HEAP))
#define FOR_LAUNCHERS (FOR_RECORDERS | FOR(ATTACH))
#define FOR_TARGETS (FOR_LAUNCHERS | FOR(DETACH) | FOR(STATUS) | FOR(CHECK) | FOR(CALL))

struct option_entry {
    char letter;
    const char *name, *value_name;
    enum value_kind kind;
    size_t offset; /* in struct arguments */
    unsigned commands;
    const char *help;
};

/* Ends with an entry that has no name. */
extern const struct option_entry option_table[];

void help_print_overview(FILE *file);
void help_print_command(enum command_id id);

#endif
