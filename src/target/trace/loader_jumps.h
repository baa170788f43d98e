/* A traced function may end in a jump to the loader, which must see who called that function. */
#ifndef PERCH_TARGET_TRACE_LOADER_JUMPS_H
#define PERCH_TARGET_TRACE_LOADER_JUMPS_H

#include "target/hooks/registry.h"

#pragma GCC visibility push(hidden)

/* On the program's thread. */
void loader_jumps_restore_caller(const struct loader_call *call);

/* A call that is in flight at a detach may go on for any time, and only then make its jump. */
void loader_jumps_note_calls_in_flight(void);

/* In a forked child, which has its parent's calls in flight, but no record of them. */
void loader_jumps_expect_anywhere(void);
bool loader_jumps_may_come_from(uintptr_t start, uintptr_t end);

#pragma GCC visibility pop

#endif
