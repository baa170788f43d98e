/*
 * Running system calls and functions on a borrowed thread. If one of these fails and leaves the
 * tracee free, the thread has been abandoned mid-work, and what it runs on must stay mapped.
 */
#ifndef PERCH_SESSION_REMOTE_H
#define PERCH_SESSION_REMOTE_H

#include "session/borrow.h"

enum { LOWEST_ERRNO = -4095 };

MUST_CHECK perch_error *remote_syscall(struct borrow *borrow, long number,
                                       const uint64_t arguments[6], int64_t *result);

MUST_CHECK perch_error *remote_unmap(struct borrow *borrow, uint64_t address, size_t length);

/* Maps executable memory, and fills its start. No page is ever writable and executable at once. */
MUST_CHECK perch_error *remote_map_code(struct borrow *borrow, size_t length, const void *code,
                                        size_t code_length, uint64_t *address);

/* The system calls behind remote_map_code, remote_call and remote_unmap. */
MUST_CHECK perch_error *remote_check_sandbox(struct borrow *borrow, bool allow_unreadable);

struct remote_call {
    uint64_t trampoline; /* the target's copy */
    uint64_t function, errno_function;
    uint64_t arguments[6];
    const char *what; /* for progress and time-outs */
    /*
     * The function is short, and starts one thread. It then runs without syscall stops, which
     * would be most of the pause, and the new thread is moved off the borrowed one's processor.
     */
    bool starts_thread;
    pid_t new_thread; /* out; 0 if it was not seen */
    uint64_t result;  /* out */
};

MUST_CHECK perch_error *remote_call(struct borrow *borrow, struct remote_call *call);

static inline size_t trampoline_size(void)
{
    return (size_t)(trampoline_end - trampoline_start);
}

#endif
