/* Whether an exception can get past a frame of ours. */
#ifndef PERCH_TARGET_HOOKS_UNWINDERS_H
#define PERCH_TARGET_HOOKS_UNWINDERS_H

#include <stdbool.h>

#pragma GCC visibility push(hidden)

/*
 * Some programs give their unwinder a list of the modules that they started with, so that a throw
 * takes no lock. The tool is not in it. Inside libraries_hold.
 */
bool unwinders_may_miss_tool(void);

/* That, or there is one that aborts where an unwind rule reads the pc, as a thunk's does. */
bool unwinders_may_fail_at_thunk(void);

#pragma GCC visibility pop

#endif
