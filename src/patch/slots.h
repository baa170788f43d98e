/* Giving each patch a slot. */
#ifndef PERCH_PATCH_SLOTS_H
#define PERCH_PATCH_SLOTS_H

#include "patch/patcher.h"

/* Writes the slots, to which nothing leads yet. A patch that gets none is refused. */
MUST_CHECK perch_error *slots_lay(struct patcher *patcher);

/* Of a module's first bytes, which hold its build ID. */
uint64_t hash_header(const struct process *process, uint64_t header);

#endif
