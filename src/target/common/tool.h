/*
 * What the bundled tools share. They bind no symbol version, use no thread-local variable and call
 * only what every glibc and musl has, so that one build of each loads anywhere.
 */
#ifndef PERCH_TARGET_COMMON_TOOL_H
#define PERCH_TARGET_COMMON_TOOL_H

#include "wire/control.h"
#include "wire/stream.h"

#pragma GCC visibility push(hidden)

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* The kernel wipes this page in a forked child, even one that runs no fork handlers. */
struct tool_state {
    void *_Atomic stream; /* while attached */
    void *home;           /* where every stream of this tool is mapped */
};

extern struct tool_state *tool_state;
extern struct agent_host *tool_host;
extern ptrdiff_t tool_tid_offset;

/* Takes the stream over. NULL means failure, which has been logged. */
void *tool_open(const struct perch_tool_host *host, size_t stream_size);

/* From here on, tool_stream gives it to the hooks. */
void tool_begin(void);

/* A thread may still be writing, so the stream's addresses are left mapped, to private memory. */
void tool_close(void);

/* Logs an error, and returns 1. */
int tool_fail(const char *text);

uint64_t tool_number_option(const char *key);

static inline void *tool_stream(void)
{
    return atomic_load_explicit(&tool_state->stream, memory_order_acquire);
}

/* From libc's own record of the thread, as a system call would be slow and may be forbidden. */
static inline int32_t tool_thread_id(uintptr_t thread_pointer)
{
    return *(const int32_t *)(thread_pointer + (uintptr_t)tool_tid_offset);
}

#pragma GCC visibility pop

#endif
