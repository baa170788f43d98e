/* Options, from which both the parser and the help are made. */
#ifndef PERCH_CLI_OPTIONS_H
#define PERCH_CLI_OPTIONS_H

#include "base/util.h"

enum value_kind {
    SWITCH,   /* bool */
    COUNTER,  /* unsigned */
    TEXT,     /* const char * */
    WORDS,    /* struct words */
    PIDS,     /* struct pid_list */
    DURATION, /* uint64_t, in nanoseconds */
    NUMBER,   /* uint64_t, above 0 */
    SIZE,     /* uint64_t, in bytes */
};

struct words {
    const char **items; /* ends with NULL, unless there are none */
    size_t count;
};

bool words_add(struct words *words, const char *word);

/* A table of these ends with an entry that has no name. */
struct option_entry {
    char letter;
    const char *name, *value_name;
    enum value_kind kind;
    void *value;
    const char *help;
};

/* Returns NULL, or what the text should have been. */
const char *option_store(const struct option_entry *option, const char *text);

void option_print_help(const struct option_entry *option);

#endif
