/* The agent's inside. It has no libc of its own, no relocations and no initialised data. */
#ifndef PERCH_TARGET_AGENT_AGENT_H
#define PERCH_TARGET_AGENT_AGENT_H

#include "wire/control.h"

#include <sys/syscall.h>

#pragma GCC visibility push(hidden)

extern const struct agent_header agent_header;
#define LIBC (&agent_header.libc)

/* ---- system.c ---- */

/* Returns a negative errno on failure. */
long system_call(long number, long a, long b, long c, long d, long e, long f);
#define SYSTEM_CALL(...) SYSTEM_CALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYSTEM_CALL_PADDED(n, a, b, c, d, e, f, ...)                                               \
    system_call(n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* A deadline, and not a duration, because libc's own signals may interrupt a sleep without end. */
uint64_t deadline_in(uint32_t ms);

/* False if the deadline has passed. */
bool sleep_on(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline);

/* Sleeps until the word no longer holds `value`, for at most `ms`. */
void await_change(_Atomic uint32_t *word, uint32_t value, uint32_t ms);
void wake_all(_Atomic uint32_t *word);

/* Open while code runs that may fault; shut while idle, to keep the program's signals away. */
void set_synchronous_signals(int how);

/* A sealed memfd with these bytes, or a negative errno. */
long sealed_copy(const char *name, const void *bytes, size_t size);

/* Closes a descriptor of ours, unless the program has closed it and reused its number. */
void close_own(int fd, uint64_t inode);
uint64_t inode_of(int fd);

/* Appends as much as fits. */
void append_text(char *buffer, size_t size, const char *text);
size_t text_length(const char *text);

/* ---- gate.c ---- */

extern _Atomic uint32_t gate_forks;
void gate_install(void (*in_child)(void));
void gate_hold_forks(void);
void gate_allow_forks(void);

/* ---- host.c ---- */

/* What the agent remembers of a library. It is never freed, as the tool may keep its host. */
struct tool {
    struct agent_host host;
    struct control *_Atomic control; /* while attached */
    _Atomic uint32_t users;          /* of `control` */
    uint64_t identity;
    int (*attach)(const struct perch_tool_host *host);
    int (*detach)(void);
    struct tool *next;
};

/* NULL if memory ran out. */
struct tool *tool_find_or_add(uint64_t identity);
void tool_connect(struct tool *tool, struct control *control, size_t shared_size);
void tool_disconnect(struct tool *tool);
void tools_forget_parent(void);

void control_notify(struct control *control);

/* ---- loader.c ---- */

/* Loads the requested library unless the tool has it already, and finds its hooks. */
enum outcome load_tool(struct tool *tool, struct control *control);

void *find_in_libc(const char *name);

/* ---- agent.c ---- */

int64_t agent_start(size_t shared_size);

#pragma GCC visibility pop

#endif
