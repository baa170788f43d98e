/* The target's side of wire/nursery.h. */
#ifndef PERCH_TARGET_COMMON_NURSERY_H
#define PERCH_TARGET_COMMON_NURSERY_H

#include "target/common/tool.h"
#include "wire/nursery.h"

#pragma GCC visibility push(hidden)

/* Points a tool at a child's own stream, which is all zeroes. It may make no system call. */
typedef void nursery_mover(void *stream, size_t size, const struct nursery_head *head);

/* On the agent's thread. The first two go before tool_open adopts the stream. */
bool nursery_leave_inherited(void); /* false if this child is being recorded through it */
void nursery_split_off(void);
void nursery_begin(nursery_mover *move);
void nursery_end(void);

/* On any thread. Whether this process still has slots for its children. */
bool nursery_is_open(void);

/*
 * On any thread, before a process is limited to so much room; 0 is the pid of this one. Its later
 * children may then find no slot.
 */
void nursery_fit_into(uint32_t pid, uint64_t room);

/* In the fork handler, after stream_forget_parent. */
void nursery_enter(void);

#pragma GCC visibility pop

#endif
