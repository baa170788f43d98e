/*
 * A handler that ends in a tail call has the kernel's way back for its return address. Where that
 * code has no unwind table, an unwinder knows it by its exact address, which a thunk would hide.
 */
#ifndef PERCH_TARGET_TRACE_SIGNAL_RETURNS_H
#define PERCH_TARGET_TRACE_SIGNAL_RETURNS_H

#include "target/hooks/library.h"

#pragma GCC visibility push(hidden)

/* Inside libraries_hold. */
void signal_returns_find(void);

/* On any thread. It knows those of musl and of the vDSO. */
bool is_signal_return(uintptr_t return_address);

#pragma GCC visibility pop

#endif
