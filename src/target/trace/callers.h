/*
 * Which return addresses a thunk may stand in for. Any function can end in a jump to a traced one,
 * so the address may be that of code which has never heard of that function:
 *
 * - A collector looks up the return addresses of generated code, and aborts at an unknown one.
 * - An unwinder knows a signal's way back by its exact address, if it has no unwind table.
 * - Some unwinders cannot get past a thunk at all.
 *
 * The traced function may in turn end in a jump to the loader, which goes by its caller. A stub
 * takes the thunk out again, so a module whose import has no stub must do without thunks.
 */
#ifndef PERCH_TARGET_TRACE_CALLERS_H
#define PERCH_TARGET_TRACE_CALLERS_H

#include "target/hooks/library.h"

#pragma GCC visibility push(hidden)

/* Inside libraries_hold. */
void callers_learn(void);

/* On the agent's thread: whether modules have come, gone or changed since. */
bool callers_are_outdated(void);

/* On any thread. The second needs a use of the stream, where it notes a refusal. */
bool caller_allows_thunk(uintptr_t return_address);
bool callee_allows_thunk(const void *function);

#pragma GCC visibility pop

#endif
