/* Doing one thing to every process that the command line names. */
#ifndef PERCH_CLI_TARGETS_H
#define PERCH_CLI_TARGETS_H

#include "cli/arguments.h"
#include "collect/run.h"

struct targets {
    const struct arguments *arguments;
    struct member *members;
    size_t count;
};

typedef perch_error *member_step(const struct targets *targets, struct member *member);

/* Finds the processes. For `-- COMMAND`, makes one member that has no pid yet. */
MUST_CHECK perch_error *targets_find(struct targets *targets, const struct arguments *arguments);

/* Frees each member's state with free. */
void targets_free(struct targets *targets);

/* Prints those errors, and returns their exit status: one success is enough, unless --strict. */
int targets_report(const struct targets *targets);

/* The whole of a command that runs one step, and then prints each member's result. */
struct query {
    member_step *step;
    void (*print)(const struct targets *targets, const struct member *member);
    void (*print_json)(const struct member *member); /* more members of its object */
    void (*release)(struct member *member);          /* may be NULL */
    bool errors_are_results; /* `print` shows them, and nothing was touched */
};

int targets_query(const struct arguments *arguments, const struct query *query);

#endif
