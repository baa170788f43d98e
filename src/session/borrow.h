/*
 * Borrowing a thread: the one place that diverts a thread of the target and puts it back.
 *
 * Before anything changes, a signal frame with the thread's whole state is written to its stack.
 * All that it is then made to run ends in rt_sigreturn on that frame. So at every instant it is
 * enough to drop ptrace, and the thread finds its own way home.
 *
 * Apart from borrow_new, all of this runs as a job of the borrow's tracer.
 */
#ifndef PERCH_SESSION_BORROW_H
#define PERCH_SESSION_BORROW_H

#include "session/arch/call_block.h"
#include "session/safe_point.h"
#include "session/sandbox.h"
#include "session/tracer.h"

enum { LARGEST_FRAME_SPACE = sizeof(struct saved_thread) + 8 * KIB };

struct borrow {
    struct target *target;
    const struct timeouts *timeouts;
    struct tracer tracer;
    struct gadgets gadgets;
    struct danger_map dangers;

    /* Of the thread that is stopped now. */
    struct task_status status;
    struct sandbox sandbox;
    struct syscall_site site;
    long timed_call;      /* the call behind its restart block, or -1 */
    const char *obstacle; /* why it may make system calls only; NULL at a safe point */
    uint64_t frame;       /* the call block follows the frame */
    size_t frame_space_size;
    bool diverted;
    bool restart_block_lost;
    uint64_t signalled_at;     /* where libc's latest signal found it */
    unsigned signals_in_place; /* how many before that one found it there too */
    uint64_t stopped_at, longest_pause;

    struct saved_thread saved;
    unsigned char displaced[LARGEST_FRAME_SPACE];
};

/* Returns NULL if memory ran out. Free it with free, once its thread is released. */
struct borrow *borrow_new(struct target *target, const struct timeouts *timeouts);

static inline struct tracee *borrow_tracee(struct borrow *borrow)
{
    return &borrow->tracer.tracee;
}

/* Records a thread at an event stop. NULL, or why no way home can be laid for it. */
const char *borrow_inspect(struct borrow *borrow);

/* Fails unless the thread's sandbox allows these calls, and those of the way home. */
MUST_CHECK perch_error *borrow_check_sandbox(struct borrow *borrow, bool allow_unreadable,
                                             const struct needed_call *calls, size_t count);

/* Points the thread at new registers, which must lead to its frame. */
MUST_CHECK perch_error *borrow_divert(struct borrow *borrow,
                                      const struct user_regs_struct *registers);

static inline uint64_t borrow_call_block(const struct borrow *borrow)
{
    return borrow->frame + borrow->frame_space_size - sizeof(struct call_block);
}

/* Restores the thread exactly, and releases it, or lets it run but keeps it traced. */
MUST_CHECK perch_error *borrow_give_back(struct borrow *borrow, bool keep_traced);

/* Releases the thread as it is. If diverted, it goes home when its work is done. */
void borrow_abandon(struct borrow *borrow);

#endif
