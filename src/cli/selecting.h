/* The options by which report and diff take a part of a recording. */
#ifndef PERCH_CLI_SELECTING_H
#define PERCH_CLI_SELECTING_H

#include "cli/arguments.h"
#include "recording/recording.h"

extern const struct option_entry selecting_options[];

/* A usage error, or STATUS_DONE. Call it first. */
int selecting_check(const struct arguments *arguments);

bool selecting_needs_times(void);

/* Replaces a recording with its selected part, if there is a selection. */
MUST_CHECK perch_error *selecting_apply(struct recording *recording, bool without_events);

#endif
