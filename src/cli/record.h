/* What trace, cpu and heap share: a run that fills a recording, and then writes the outputs. */
#ifndef PERCH_CLI_RECORD_H
#define PERCH_CLI_RECORD_H

#include "cli/arguments.h"
#include "collect/collector.h"

int record(const struct arguments *arguments, const struct collector_kind *kind,
           struct collector_settings settings);

/* ---- outputs.c ---- */

/* A usage error, or STATUS_DONE. `kind` may be NULL. */
int outputs_check_names(const struct arguments *arguments, const char *kind);
bool outputs_need_events(const struct arguments *arguments, bool counting_recordings);

/* Prints the report, and writes every output but `skipped`, going on after a failure. */
MUST_CHECK perch_error *outputs_write(const struct arguments *arguments,
                                      struct recording *recording, const char *skipped);

#endif
