/* Watching the calls that a large mapping of ours could make fail: setrlimit and mlockall. */
#ifndef PERCH_TARGET_HOOKS_MEMORY_CALLS_H
#define PERCH_TARGET_HOOKS_MEMORY_CALLS_H

#include "target/hooks/registry.h"

#pragma GCC visibility push(hidden)

/* On the program's thread, before the call. */
void memory_call_make_room(const struct loader_call *call);

#pragma GCC visibility pop

#endif
