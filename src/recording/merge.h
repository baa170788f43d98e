#ifndef PERCH_RECORDING_MERGE_H
#define PERCH_RECORDING_MERGE_H

#include "recording/recording.h"

/*
 * Appends the chosen processes of `from`, row by row, except those that `into` has already.
 * Times are Unix times everywhere, so they stay as they are.
 */
MUST_CHECK perch_error *recording_merge(struct recording *into, struct recording *from,
                                        bool with_events);

#endif
