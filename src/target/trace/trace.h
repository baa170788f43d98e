/* Between the trace tool's set-up, its hot path and its assembly. */
#ifndef PERCH_TARGET_TRACE_TRACE_H
#define PERCH_TARGET_TRACE_TRACE_H

#include "target/common/stream_use.h"
#include "wire/trace.h"

#pragma GCC visibility push(hidden)

extern char trace_stubs[], trace_thunks[], trace_third_frame[];

/* Both outlive a detach: a stub may be in use, or a call in flight, at any later time. */
extern void *trace_targets[TRACE_FUNCTIONS];
extern struct trace_site {
    _Alignas(THUNK_SIZE) _Atomic uintptr_t return_address; /* at one distance from every thunk */
    _Atomic uintptr_t next_frame;                          /* see thunk_frames.inc */
} trace_sites[TRACE_SITES];

extern bool trace_called[TRACE_FUNCTIONS]; /* since the stub was put into a slot */
extern struct trace_view trace_view;

struct trace_route {
    void *target;
    void *thunk; /* NULL to go there directly. machine_lazy_route has a use of its own for both */
};

static inline void *trace_stub(uint32_t number)
{
    return trace_stubs + (size_t)number * MACHINE_STUB_SIZE;
}

/* At least TRACE_FUNCTIONS if the address is no stub's. */
static inline size_t trace_stub_at(const void *address)
{
    return ((uintptr_t)address - (uintptr_t)trace_stubs) / MACHINE_STUB_SIZE;
}

struct trace_route trace_enter(uint32_t function, uint64_t place, uintptr_t return_address);
void trace_count_untimed(uint32_t function);

/* The next call from each site then asks again whether it may have a thunk. */
void trace_forget_shortcuts(void);

/* Returns the address that the caller wanted to return to. */
uintptr_t trace_leave(uint64_t place, uintptr_t in_thunk);

/* Takes the thunks out of a return address. The calls that they stood for stay untimed. */
uintptr_t trace_abandon(uint64_t place, uintptr_t return_address);

#pragma GCC visibility pop

#endif
