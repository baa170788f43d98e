/* How much memory a tool's buffers may take without starving the target. */
#ifndef PERCH_COLLECT_BUFFER_SIZE_H
#define PERCH_COLLECT_BUFFER_SIZE_H

#include "base/error.h"

/*
 * A size from `least` to `most`, by what the target's limit on addresses and its cgroups leave it.
 * What it adds to `least` suits any size of page. Refuses if even `least` would take too much.
 */
MUST_CHECK perch_error *buffer_size_for(pid_t pid, size_t least, size_t most, size_t *size);

#endif
