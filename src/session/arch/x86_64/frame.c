/* The signal frame of x86-64: a return address, a ucontext and an XSAVE area. */
#include "session/arch/arch.h"

#include <cpuid.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>

enum {
    XSAVE_SOFTWARE_BYTES = 464, /* ptrace puts XCR0 here, and a frame its own description */
    XSAVE_FEATURES_IN_USE = 512,
    XSAVE_SMALLEST = 576,
    XSAVE_LEAF = 0xd,
    TILE_DATA = 18,
    AREA_OFFSET = 512,
    CONTEXT_FLAGS = 7, /* UC_FP_XSTATE | UC_SIGCONTEXT_SS | UC_STRICT_RESTORE_SS */
    INVALID_STACK_FLAGS = 0x7f0,
};

static uint64_t word_at(const struct extended_state *state, size_t offset)
{
    uint64_t word;
    memcpy(&word, state->area + offset, sizeof word);
    return word;
}

/*
 * ptrace reports every feature of the processor, but a thread that has not used AMX has no room
 * for tiles. Given a larger frame than it expects, rt_sigreturn restores only x87 and SSE.
 */
void xsave_fit_frame(struct extended_state *state, size_t tile_offset)
{
    const uint64_t tiles = UINT64_C(1) << TILE_DATA;
    state->frame_features = word_at(state, XSAVE_SOFTWARE_BYTES);
    state->frame_size = state->size;
    if (state->frame_features & tiles && !(word_at(state, XSAVE_FEATURES_IN_USE) & tiles)) {
        state->frame_features &= ~tiles;
        state->frame_size = MIN(tile_offset, state->size);
    }
}

const char *arch_save_extended(pid_t tid, struct extended_state *state)
{
    struct iovec area = {state->area, sizeof state->area};
    if (ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &area) != 0 || area.iov_len < XSAVE_SMALLEST)
        return "has vector registers that the kernel does not report";
    if (area.iov_len == sizeof state->area)
        return "has more vector registers than perch knows";
    state->size = area.iov_len;
    unsigned size = 0, offset = 0, unused[2];
    /* CPUID is slow in a virtual machine, so ask only when the answer matters. */
    if (word_at(state, XSAVE_SOFTWARE_BYTES) >> TILE_DATA & 1)
        __cpuid_count(XSAVE_LEAF, TILE_DATA, size, offset, unused[0], unused[1]);
    xsave_fit_frame(state, offset);
    return NULL;
}

bool arch_restore_extended(pid_t tid, const struct extended_state *state)
{
    struct iovec area = {(void *)state->area, state->size};
    return ptrace(PTRACE_SETREGSET, tid, NT_X86_XSTATE, &area) == 0;
}

size_t arch_frame_size(const struct extended_state *state)
{
    return AREA_OFFSET + state->frame_size + FP_XSTATE_MAGIC2_SIZE;
}

static void fill_area(unsigned char *area, const struct extended_state *state)
{
    struct _fpx_sw_bytes description = {
        .magic1 = FP_XSTATE_MAGIC1,
        .extended_size = (uint32_t)(state->frame_size + FP_XSTATE_MAGIC2_SIZE),
        .xstate_bv = state->frame_features,
        .xstate_size = (uint32_t)state->frame_size,
    };
    const uint32_t end_mark = FP_XSTATE_MAGIC2;
    memcpy(area, state->area, state->frame_size);
    memcpy(area + XSAVE_SOFTWARE_BYTES, &description, sizeof description);
    memcpy(area + state->frame_size, &end_mark, sizeof end_mark);
}

/* rt_sigreturn restarts nothing, so do what the kernel would have done on leaving the stop. */
static void rewind_call(struct user_regs_struct *registers)
{
    if ((int64_t)registers->orig_rax < 0 || !asks_for_restart(arch_result(registers)))
        return;
    registers->rax = registers->orig_rax;
    registers->rip -= ARCH_SYSCALL_SIZE;
}

void arch_frame_fill(unsigned char *frame, uint64_t address, const struct saved_thread *thread,
                     const struct gadgets *gadgets)
{
    struct user_regs_struct r = thread->registers;
    rewind_call(&r);
    const uint64_t values[NGREG] = {
        [REG_R8] = r.r8,
        [REG_R9] = r.r9,
        [REG_R10] = r.r10,
        [REG_R11] = r.r11,
        [REG_R12] = r.r12,
        [REG_R13] = r.r13,
        [REG_R14] = r.r14,
        [REG_R15] = r.r15,
        [REG_RDI] = r.rdi,
        [REG_RSI] = r.rsi,
        [REG_RBP] = r.rbp,
        [REG_RBX] = r.rbx,
        [REG_RDX] = r.rdx,
        [REG_RAX] = r.rax,
        [REG_RCX] = r.rcx,
        [REG_RSP] = r.rsp,
        [REG_RIP] = r.rip,
        [REG_EFL] = r.eflags,
        [REG_CSGSFS] = r.cs | r.ss << 48,
    };
    /* Invalid flags make the kernel leave the thread's alternate stack alone. */
    ucontext_t context = {.uc_flags = CONTEXT_FLAGS, .uc_stack.ss_flags = INVALID_STACK_FLAGS};
    memcpy(context.uc_mcontext.gregs, values, sizeof values);
    context.uc_mcontext.fpregs = (fpregset_t)(address + AREA_OFFSET);
    memcpy(&context.uc_sigmask, &thread->signal_mask, sizeof thread->signal_mask);

    memcpy(frame, &gadgets->restorer, sizeof gadgets->restorer);
    memcpy(frame + sizeof gadgets->restorer, &context, ARCH_CONTEXT_SIZE);
    fill_area(frame + AREA_OFFSET, &thread->extended);
}
