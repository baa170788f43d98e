/* The target's side of wire/nursery.h. */
#ifndef PERCH_TARGET_COMMON_NURSERY_H
#define PERCH_TARGET_COMMON_NURSERY_H

#include "target/common/tool.h"
#include "wire/nursery.h"

#pragma GCC visibility push(hidden)

/* Points a tool at a child's own stream, which is all zeroes. It may make no system call. */
typedef void nursery_mover(void *stream, size_t size, const struct nursery_head *head);

/* On the agent's thread. The first two go before tool_open adopts the stream. */
void nursery_leave_inherited(void);
void nursery_split_off(void);
void nursery_begin(nursery_mover *move);
void nursery_end(void);

/* In the fork handler, after stream_forget_parent. */
void nursery_enter(void);

#pragma GCC visibility pop

#endif
