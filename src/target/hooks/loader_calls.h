/*
 * Watching the program's calls to the loader, so that a new library is hooked before its first use.
 *
 * The program's thread does none of that work, since it may be in a constructor, a callback or an
 * allocator. At its first dlsym after a dlopen, it wakes the agent's thread and waits a bounded
 * time.
 */
#ifndef PERCH_TARGET_HOOKS_LOADER_CALLS_H
#define PERCH_TARGET_HOOKS_LOADER_CALLS_H

#include "target/hooks/registry.h"

#pragma GCC visibility push(hidden)

/* How many calls of dlopen have begun, in the modules that are hooked. */
extern _Atomic uint32_t loader_opens;

/* Set by a dlsym that is about to wait, and by one that has had to go on without an answer. */
extern _Atomic bool loader_has_lookup, loader_lookup_gave_up;

/* Once for each attach. */
void loader_calls_open(void);

/* Whether it is dlopen, dlsym or their kin. An indirect function can give them another name. */
bool loader_has_function(const void *address);

/* A watched function gets a stub that only jumps to it, as the loader's go by their caller. */
enum call_kind loader_call_kind(const char *name);

/* NULL if all are taken. */
void *loader_stub_for(enum call_kind kind, void *target);
void *loader_behind_stub(const void *value);

/* On the program's thread. Neither waits if the agent could do nothing meanwhile. */
void loader_await_hooks(const struct loader_call *call);
void loader_await_refresh(void);

/* On the agent's: the threads that had asked by the time of the first are let go by the second. */
uint32_t loader_requests(void);
void loader_answer(uint32_t requests);

/* Called by the stubs. Returns the function to jump to. */
void *loader_call_enter(uint32_t stub, const uintptr_t arguments[4], uintptr_t *return_address,
                        uint64_t place);

#pragma GCC visibility pop

#endif
