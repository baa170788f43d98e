/*
 * What the bundled tools share. They import nothing, so one build of each loads beside any libc,
 * and nothing that the program has replaced is ever called. They have no thread-local variables.
 */
#ifndef PERCH_TARGET_COMMON_TOOL_H
#define PERCH_TARGET_COMMON_TOOL_H

#include "target/common/system.h"
#include "wire/control.h"
#include "wire/stream.h"

#pragma GCC visibility push(hidden)

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define INLINED static inline __attribute__((always_inline))

/* libc's own function of this name. Look it up, and call it, only on the agent's thread. */
#define LIBC(name) ((__typeof__(&name))tool_host->find_in_libc(#name))

extern struct agent_host *tool_host;
extern ptrdiff_t tool_self_offset, tool_tid_offset; /* from the thread pointer */

/*
 * Takes the stream over, for the agent's thread to use until tool_close; other threads go through
 * stream_use.h. NULL means failure, which has been logged. `in_forked_child` may be NULL.
 */
void *tool_open(const struct perch_tool_host *host, size_t least_size,
                void (*in_forked_child)(void));
void tool_close(void);

/* Logs an error, and returns 1. */
int tool_fail(const char *text);

uint64_t tool_number_option(const char *key);

/* From libc's own record of the thread, as a system call would be slow and may be forbidden. */
static inline int32_t tool_thread_id(uintptr_t thread_pointer)
{
    return *(const int32_t *)(thread_pointer + (uintptr_t)tool_tid_offset);
}

/* What pthread_self would return. */
static inline uintptr_t tool_thread_self(void)
{
    return machine_thread_pointer() + (uintptr_t)tool_self_offset;
}

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

#pragma GCC visibility pop

#endif
