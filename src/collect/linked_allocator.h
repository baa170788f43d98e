/* For `heap --patch`: the entry points of an allocator that is linked into the program. */
#ifndef PERCH_COLLECT_LINKED_ALLOCATOR_H
#define PERCH_COLLECT_LINKED_ALLOCATOR_H

#include "collect/patching.h"

/* Before the attach. `*areas` is an option for the tool, which the caller frees. */
MUST_CHECK perch_error *linked_allocator_find(struct collector *collector, struct patcher *patcher,
                                              char **areas);

/* After it. */
MUST_CHECK perch_error *linked_allocator_patch(struct collector *collector,
                                               struct patcher *patcher);

#endif
