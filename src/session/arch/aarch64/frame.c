/* The signal frame of aarch64: a siginfo, then a ucontext that ends in a list of records. */
#include "session/arch/arch.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <ucontext.h>

enum { REGSET_STREAMING = 0x40b, REGSET_MATRIX = 0x40c, REGSET_SHADOW_STACK = 0x410 };
enum { SVE_IS_LIVE = 1, INVALID_STACK_FLAGS = 0x7f0 };

#define RECORDS (ARCH_CONTEXT_OFFSET + offsetof(ucontext_t, uc_mcontext.__reserved))
#define RECORD_ROOM sizeof(((mcontext_t *)0)->__reserved)
#define END_MARK_SIZE 16

/* Starts the SVE, streaming and matrix register sets. */
struct vector_header {
    uint32_t size, most_size;
    uint16_t length, most_length, flags, reserved;
};

static bool read_set(pid_t tid, int set, void *buffer, size_t size)
{
    return ptrace(PTRACE_GETREGSET, tid, set, &(struct iovec){buffer, size}) == 0;
}

static const char *find_obstacle(pid_t tid)
{
    struct vector_header header;
    uint64_t shadow_stack[3];
    if (read_set(tid, REGSET_SHADOW_STACK, shadow_stack, sizeof shadow_stack) &&
        shadow_stack[0] & 1)
        return "runs on a shadow stack";
    if (read_set(tid, REGSET_MATRIX, &header, sizeof header) && header.size > sizeof header)
        return "is using SME's matrix registers";
    /* Before Linux 6.16, both sets claim live registers whichever mode the thread is in. */
    struct vector_header plain;
    if (read_set(tid, REGSET_STREAMING, &header, sizeof header) && header.flags & SVE_IS_LIVE &&
        header.size > sizeof header &&
        !(read_set(tid, NT_ARM_SVE, &plain, sizeof plain) && plain.flags & SVE_IS_LIVE &&
          plain.size > sizeof plain))
        return "is in SME's streaming mode";
    return NULL;
}

const char *arch_save_extended(pid_t tid, struct extended_state *state)
{
    const char *obstacle = find_obstacle(tid);
    if (obstacle)
        return obstacle;
    struct vector_header header;
    state->sve_size = 0;
    if (read_set(tid, NT_ARM_SVE, &header, sizeof header) && header.flags & SVE_IS_LIVE) {
        if (header.size > sizeof state->sve || !read_set(tid, NT_ARM_SVE, state->sve, header.size))
            return "has more vector registers than perch knows";
        state->sve_size = header.size;
    }
    if (!read_set(tid, NT_PRFPREG, &state->simd, sizeof state->simd))
        return "has vector registers that the kernel does not report";
    return NULL;
}

bool arch_restore_extended(pid_t tid, const struct extended_state *state)
{
    struct iovec sve = {(void *)state->sve, state->sve_size};
    struct iovec simd = {(void *)&state->simd, sizeof state->simd};
    if (state->sve_size)
        return ptrace(PTRACE_SETREGSET, tid, NT_ARM_SVE, &sve) == 0;
    return ptrace(PTRACE_SETREGSET, tid, NT_PRFPREG, &simd) == 0;
}

static uint16_t vector_length(const struct extended_state *state)
{
    struct vector_header header;
    memcpy(&header, state->sve, sizeof header);
    return header.length;
}

static size_t sve_record_size(const struct extended_state *state)
{
    if (!state->sve_size)
        return 0;
    return align_up(SVE_SIG_CONTEXT_SIZE(sve_vq_from_vl(vector_length(state))), 16);
}

size_t arch_frame_size(const struct extended_state *state)
{
    return RECORDS + RECORD_ROOM + sve_record_size(state);
}

static unsigned char *put(unsigned char *at, const void *record, size_t size)
{
    memcpy(at, record, size);
    return at + size;
}

/* Long vectors do not fit the ucontext: a record then points to more room, just past the list. */
static void fill_sve(unsigned char *at, uint64_t address, const struct extended_state *state)
{
    size_t size = sve_record_size(state);
    if (sizeof(struct fpsimd_context) + size + END_MARK_SIZE > RECORD_ROOM) {
        struct extra_context extra = {
            .head = {EXTRA_MAGIC, sizeof extra},
            .datap = address + sizeof extra + END_MARK_SIZE,
            .size = (uint32_t)(size + END_MARK_SIZE),
        };
        at = put(at, &extra, sizeof extra) + END_MARK_SIZE;
    }
    struct sve_context record = {.head = {SVE_MAGIC, (uint32_t)size}, .vl = vector_length(state)};
    at = put(at, &record, sizeof record);
    put(at, state->sve + sizeof(struct vector_header),
        SVE_SIG_REGS_SIZE(sve_vq_from_vl(record.vl)));
}

void arch_frame_fill(unsigned char *frame, uint64_t address, const struct saved_thread *thread,
                     const struct gadgets *gadgets)
{
    (void)gadgets;
    /* Invalid flags make the kernel leave the thread's alternate stack alone. */
    ucontext_t context = {.uc_stack.ss_flags = INVALID_STACK_FLAGS};
    memcpy(&context.uc_sigmask, &thread->signal_mask, sizeof thread->signal_mask);
    memcpy(context.uc_mcontext.regs, thread->registers.regs, sizeof context.uc_mcontext.regs);
    context.uc_mcontext.sp = thread->registers.sp;
    context.uc_mcontext.pc = thread->registers.pc;
    context.uc_mcontext.pstate = thread->registers.pstate;
    put(frame + ARCH_CONTEXT_OFFSET, &context, sizeof context);

    const struct extended_state *state = &thread->extended;
    struct fpsimd_context simd = {
        .head = {FPSIMD_MAGIC, sizeof simd}, .fpsr = state->simd.fpsr, .fpcr = state->simd.fpcr};
    memcpy(simd.vregs, state->simd.vregs, sizeof simd.vregs);
    unsigned char *next = put(frame + RECORDS, &simd, sizeof simd);
    if (state->sve_size)
        fill_sve(next, address + (uint64_t)(next - frame), state);
}
