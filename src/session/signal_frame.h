/* The frame that the kernel leaves on a stack when it runs a signal handler. */
#ifndef PERCH_SESSION_SIGNAL_FRAME_H
#define PERCH_SESSION_SIGNAL_FRAME_H

#include "session/arch/arch.h"

struct signal_frame {
    uint64_t address;
    bool on_alternate_stack;
    struct user_regs_struct interrupted;
};

/*
 * Reads the frame, if a function that returns to `pc` with the stack pointer `sp` is a signal
 * handler. A frame that was left behind by an earlier signal does not pass.
 */
bool signal_frame_read(const struct space *space, uint64_t pc, uint64_t sp,
                       struct signal_frame *frame);

#endif
