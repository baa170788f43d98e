/* The system calls that an agent's thread makes, from its birth to the loading of a tool. */
#ifndef PERCH_ATTACH_AGENT_CALLS_H
#define PERCH_ATTACH_AGENT_CALLS_H

#include "process/target.h"
#include "session/sandbox.h"

/* Fails unless the sandbox allows them all. */
MUST_CHECK perch_error *agent_calls_check(const struct sandbox *sandbox, enum libc_kind libc,
                                          bool uses_rseq);

#endif
