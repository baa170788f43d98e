/* Calls that come through a function's patched entry, and not through an import. */
#ifndef PERCH_TARGET_TRACE_PATCHED_H
#define PERCH_TARGET_TRACE_PATCHED_H

#include "target/patch/areas.h"
#include "target/trace/trace.h"

#pragma GCC visibility push(hidden)

extern char trace_patch_entry[];

/* How many of the highest function numbers belong to slots. Like the slots, they stay. */
extern uint32_t trace_slot_count;

/* False if imports have taken the numbers that the slots need. */
bool trace_patches_open(uint32_t stub_count);

struct trace_route trace_patch_enter(const struct patch_slot *slot, uint64_t place);

#pragma GCC visibility pop

#endif
