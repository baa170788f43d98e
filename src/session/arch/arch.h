/*
 * All that a session must know about a processor. A port supplies cpu.h, cpu.c, frame.c and
 * trampoline.S in a folder of its own, and src/target/arch and src/wire/arch have matching ones.
 */
#ifndef PERCH_SESSION_ARCH_H
#define PERCH_SESSION_ARCH_H

#include "process/cfi.h"

#include <sys/types.h>
#include <sys/user.h>

#include "cpu.h"

/* The kernel's private errors, with which an interrupted call asks to be started again. */
enum {
    RESTART_FIRST = -512,
    RESTART_ALWAYS = -513,
    RESTART_UNLESS_HANDLED = -514,
    RESTART_FROM_BLOCK = -516
};

static inline bool asks_for_restart(int64_t result)
{
    return result <= RESTART_FIRST && result >= RESTART_FROM_BLOCK;
}

struct syscall_site {
    enum { CALL_NONE, CALL_WILL_RESTART, CALL_FINISHED } phase;
    long number;
    uint64_t arguments[6];
    int64_t result; /* if finished */
};

/* Two runs of instructions that the target already has. */
struct gadgets {
    uint64_t syscall;  /* makes a system call, and returns */
    uint64_t restorer; /* calls rt_sigreturn */
};

struct pattern {
    const char *bytes;
    size_t length;
};

/* Each ends with an empty pattern. */
extern const struct pattern arch_syscall_patterns[], arch_restorer_patterns[];

/* ---- Reading registers ---- */

uint64_t arch_pc(const struct user_regs_struct *registers);
uint64_t arch_sp(const struct user_regs_struct *registers);
int64_t arch_result(const struct user_regs_struct *registers);
uint64_t arch_thread_pointer(pid_t tid, const struct user_regs_struct *registers);
struct cfi_frame arch_first_frame(const struct user_regs_struct *registers);

/* Turns a first frame that no simple unwind rule covers into its caller's, if it is in a stub. */
bool arch_leave_stub(const struct space *space, struct cfi_frame *frame, bool in_vdso);

/* Drops the signature from a return address. */
uint64_t arch_plain_address(uint64_t address);

/* The number of the system call at a syscall stop. */
long arch_traced_call(const struct user_regs_struct *registers);

/* The system call that a thread in a signal or event stop has just left. */
struct syscall_site arch_syscall_site(const struct space *space,
                                      const struct user_regs_struct *registers);

/* The number that the code at that site loads, or -1. It tells what restart_syscall stands for. */
long arch_coded_call(const struct space *space, const struct user_regs_struct *registers);

/* Whether ARCH_CONTEXT_SIZE bytes look like the ucontext of a signal frame, and what it holds. */
bool arch_signal_context(const unsigned char *bytes, struct user_regs_struct *interrupted);

/*
 * The system call in which a signal found a thread, by the registers in its signal frame. The
 * number is -1 where the call's result has replaced it.
 */
struct syscall_site arch_interrupted_site(const struct space *space,
                                          const struct user_regs_struct *interrupted);

/* ---- Changing registers ---- */

void arch_set_pc(struct user_regs_struct *registers, uint64_t pc);

/* Makes a call that has failed with EINTR start again, unless a signal handler runs first. */
bool arch_undo_failure(pid_t tid, const struct space *space, struct user_regs_struct *registers);

/* Makes a call that has finished start again, whether or not a signal handler runs first. */
bool arch_repeat_call(pid_t tid, const struct space *space, struct user_regs_struct *registers);

/* Makes an interrupted call start from its beginning as call `number`, unless that is -1. */
void arch_forget_progress(struct user_regs_struct *registers, long number);

/* These start from the thread's own registers. What they run returns to the frame at `frame`. */
void arch_prepare_syscall(struct user_regs_struct *registers, const struct gadgets *gadgets,
                          uint64_t frame, long number, const uint64_t arguments[6]);
void arch_prepare_jump(struct user_regs_struct *registers, uint64_t pc, uint64_t sp,
                       uint64_t argument);

/* ---- Saving a whole thread ---- */

struct saved_thread {
    struct user_regs_struct registers;
    uint64_t signal_mask;
    struct extended_state extended;
};

/* NULL, or why a signal frame cannot bring this thread back. */
const char *arch_save_extended(pid_t tid, struct extended_state *state);
bool arch_restore_extended(pid_t tid, const struct extended_state *state);

size_t arch_frame_size(const struct extended_state *state);

/* Fills a zeroed buffer with the frame that rt_sigreturn needs, for a 64-byte aligned `address`. */
void arch_frame_fill(unsigned char *frame, uint64_t address, const struct saved_thread *thread,
                     const struct gadgets *gadgets);

#endif
