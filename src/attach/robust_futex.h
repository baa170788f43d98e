/*
 * Makes the kernel tell every agent when this process dies. A thread has one list of robust
 * futexes, which libc uses on the program's own threads, so one thread exists just to own ours.
 */
#ifndef PERCH_ATTACH_ROBUST_FUTEX_H
#define PERCH_ATTACH_ROBUST_FUTEX_H

#include "base/error.h"
#include "wire/control.h"

/*
 * Writes that thread's id to the owner word. The page before `control` must be private memory: it
 * holds the list's link, out of the target's reach.
 */
MUST_CHECK perch_error *robust_futex_add(struct control *control);
void robust_futex_remove(struct control *control);

#endif
