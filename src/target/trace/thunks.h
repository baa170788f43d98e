/*
 * To see a function return, its return address is replaced with that of a thunk, one for each call
 * site. Where a thunk leads never changes, and its unwind rule says so too. So returning needs no
 * record of the call: exceptions, longjmp, coroutines, fork and a detach can lose a measurement,
 * but never the way back.
 */
#ifndef PERCH_TARGET_TRACE_THUNKS_H
#define PERCH_TARGET_TRACE_THUNKS_H

#include "target/trace/trace.h"

#pragma GCC visibility push(hidden)

/* At least TRACE_SITES if the address is in no thunk. */
static inline size_t site_of(uintptr_t address)
{
    return (address - (uintptr_t)trace_thunks) / THUNK_SIZE;
}

/* NULL if that address must stay as it is, or if there is no room. */
void *thunk_for(uintptr_t return_address);

#pragma GCC visibility pop

#endif
