/* The steps that `trace --patch` and `heap --patch` share. */
#ifndef PERCH_COLLECT_PATCHING_H
#define PERCH_COLLECT_PATCHING_H

#include "collect/collector.h"
#include "patch/patcher.h"

/* Before the attach. */
MUST_CHECK perch_error *patching_choose(struct collector *collector, struct patcher *patcher,
                                        const char *tool, struct chooser *chooser);

/* After it. */
MUST_CHECK perch_error *patching_apply(struct collector *collector, struct patcher *patcher);

/* These two do nothing with a patcher that is all zeroes. */
MUST_CHECK perch_error *patching_stop(struct collector *collector, struct patcher *patcher);
void patching_write_notes(struct collector *collector, const struct patcher *patcher);

#endif
