#ifndef PERCH_RECORDING_MERGE_H
#define PERCH_RECORDING_MERGE_H

#include "recording/selection.h"

/*
 * Appends the selected part of `from`, row by row, except the processes that `into` has already.
 * Times are Unix times everywhere, so they stay as they are. `into` must have been made by
 * recording_create.
 */
MUST_CHECK perch_error *recording_merge(struct recording *into, struct recording *from,
                                        const struct selection *selection);

/* Worth its cost before many parts are copied out of one recording that perch has made itself. */
void recording_index_by_process(struct recording *recording);

#endif
