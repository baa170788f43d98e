/* Brings into a run the programs that its targets exec, and under --follow their descendants. */
#ifndef PERCH_CLI_FOLLOWING_H
#define PERCH_CLI_FOLLOWING_H

#include "cli/arguments.h"
#include "collect/family.h"
#include "collect/run.h"

struct course;

struct following {
    struct family family;
    struct run_steps steps; /* the course's own, with what following adds to them */
    uint64_t look_at;
    size_t ended, refused;
    perch_error *first_refusal;
};

/* Before the targets are found. */
void following_begin(struct course *course, const struct arguments *arguments);

/* Just before the window opens, and just before it closes. */
void following_open(struct course *course);
void following_close(struct course *course);

/* At the end: a sentence on each kind of process that is missing. Fails if all are. */
MUST_CHECK perch_error *following_report(const struct course *course,
                                         void (*note)(void *context, const char *text),
                                         void *context);

void following_free(struct following *following);

#endif
