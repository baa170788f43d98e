/* What the profiling commands share: a run that fills a recording, and then writes the outputs. */
#ifndef PERCH_CLI_RECORD_H
#define PERCH_CLI_RECORD_H

#include "cli/arguments.h"
#include "cli/second_source.h"

struct record_plan {
    const struct collector_kind *kind;
    void *settings;               /* the kind's own, shared by all processes */
    bool strict;                  /* one process's bad verdict fails the run */
    bool one_look;                /* take once, and stop; without -o, save nothing */
    bool always_saves;            /* the recording is kept even if -o names only other files */
    struct second_source *second; /* may be NULL */
    /* If set, nothing is recorded: each process is started, stopped, and then given to this. */
    void (*print_instead)(struct collector *collector, FILE *file);
};

/* Returns the exit status. */
int record(const struct arguments *arguments, const struct record_plan *plan);

/* ---- outputs.c ---- */

/* A usage error, or STATUS_DONE. `kind` may be NULL. */
int outputs_check_names(const struct arguments *arguments, const char *kind);
bool outputs_need_events(const struct arguments *arguments, bool counting_recordings);

/* Prints the report, and writes every output but `skipped`, going on after a failure. */
MUST_CHECK perch_error *outputs_write(const struct arguments *arguments,
                                      struct recording *recording, const char *skipped);

#endif
