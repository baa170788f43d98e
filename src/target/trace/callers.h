/*
 * Which return addresses a thunk may stand in for. Any function can end in a jump to a traced one,
 * so the address may be that of code which has never heard of that function:
 *
 * - A collector looks up the return addresses of generated code, and aborts at an unknown one.
 * - An unwinder knows a signal's way back by its exact address, if it has no unwind table.
 * - Some unwinders cannot get past a thunk at all.
 */
#ifndef PERCH_TARGET_TRACE_CALLERS_H
#define PERCH_TARGET_TRACE_CALLERS_H

#include "target/hooks/library.h"

#pragma GCC visibility push(hidden)

/* Inside libraries_hold. */
void callers_learn(void);

/* On the agent's thread: whether modules have come or gone since. */
bool callers_are_outdated(void);

/* On any thread. */
bool caller_allows_thunk(uintptr_t return_address);

#pragma GCC visibility pop

#endif
