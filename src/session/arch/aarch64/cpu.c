/*
 * Before a tracer sees a stop, this kernel has already pointed a restarting call's pc back at its
 * svc and restored x0, and keeps to itself which kind of restart it has in mind.
 */
#include "session/arch/arch.h"

#include "process/procfs.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <ucontext.h>

#define SVC 0xd4000001U
#define LOAD_X8 0xd2800008U
#define LOAD_X8_MASK 0xffe0001fU
#define BRANCH_TYPE (UINT64_C(3) << 10)

const struct pattern arch_syscall_patterns[] = {{"\x01\0\0\xd4\xc0\x03\x5f\xd6", 8}, {0}};
const struct pattern arch_restorer_patterns[] = {{"\x68\x11\x80\xd2\x01\0\0\xd4", 8}, {0}};

uint64_t arch_pc(const struct user_regs_struct *registers)
{
    return registers->pc;
}

uint64_t arch_sp(const struct user_regs_struct *registers)
{
    return registers->sp;
}

int64_t arch_result(const struct user_regs_struct *registers)
{
    return (int64_t)registers->regs[0];
}

uint64_t arch_thread_pointer(pid_t tid, const struct user_regs_struct *registers)
{
    (void)registers;
    uint64_t pointer = 0;
    ptrace(PTRACE_GETREGSET, tid, NT_ARM_TLS, &(struct iovec){&pointer, sizeof pointer});
    return pointer;
}

struct cfi_frame arch_first_frame(const struct user_regs_struct *registers)
{
    struct cfi_frame frame = {.pc = registers->pc};
    memcpy(frame.registers, registers->regs, sizeof registers->regs);
    frame.registers[ARCH_STACK_REGISTER] = registers->sp;
    return frame;
}

uint64_t arch_plain_address(uint64_t address)
{
    return address & ((UINT64_C(1) << 48) - 1);
}

long arch_traced_call(const struct user_regs_struct *registers)
{
    return (long)registers->regs[8];
}

static uint32_t instruction_at(const struct space *space, uint64_t address)
{
    uint32_t instruction = 0;
    space_read(space, address, &instruction, sizeof instruction);
    return instruction;
}

/* An entry of the PLT ends in a branch through x17. The vDSO's functions have no frames either. */
bool arch_leave_stub(const struct space *space, struct cfi_frame *frame, bool in_vdso)
{
    const uint32_t branch_x17 = 0xd61f0220;
    bool frameless = in_vdso;
    for (uint64_t ahead = 0; !frameless && ahead < 6; ahead++)
        frameless = instruction_at(space, frame->pc + ahead * sizeof branch_x17) == branch_x17;
    if (frameless)
        frame->pc = frame->registers[30];
    return frameless;
}

/* A thread that is about to make a call for the first time also counts as restarting it. */
struct syscall_site arch_syscall_site(const struct space *space,
                                      const struct user_regs_struct *registers)
{
    struct syscall_site site = {.number = arch_traced_call(registers),
                                .result = arch_result(registers)};
    memcpy(site.arguments, registers->regs, sizeof site.arguments);
    if (instruction_at(space, registers->pc) == SVC)
        site.phase = CALL_WILL_RESTART;
    else if (instruction_at(space, registers->pc - ARCH_SYSCALL_SIZE) == SVC)
        site.phase = CALL_FINISHED;
    return site;
}

long arch_coded_call(const struct space *space, const struct user_regs_struct *registers)
{
    for (uint64_t back = 1; back <= 4; back++) {
        uint32_t instruction = instruction_at(space, registers->pc - back * ARCH_SYSCALL_SIZE);
        if ((instruction & LOAD_X8_MASK) == LOAD_X8)
            return instruction >> 5 & 0xffff;
    }
    return -1;
}

bool arch_signal_context(const unsigned char *bytes, struct user_regs_struct *interrupted)
{
    struct _aarch64_ctx first;
    memcpy(&first, bytes + offsetof(ucontext_t, uc_mcontext.__reserved), sizeof first);
    if (first.magic != FPSIMD_MAGIC || first.size != sizeof(struct fpsimd_context))
        return false;
    memcpy(interrupted, bytes + offsetof(ucontext_t, uc_mcontext.regs), sizeof *interrupted);
    return true;
}

struct syscall_site arch_interrupted_site(const struct space *space,
                                          const struct user_regs_struct *interrupted)
{
    return arch_syscall_site(space, interrupted);
}

/*
 * Whether a signal handler has just returned to these registers, as its frame below the stack
 * pointer shows. The EINTR is then the program's own, and not our doing.
 */
static bool follows_handler(const struct space *space, const struct user_regs_struct *registers)
{
    unsigned char below[16 * KIB];
    size_t size = sizeof below;
    while (size && !space_read(space, registers->sp - size, below, size))
        size -= 2 * KIB;
    for (size_t at = 0; at + ARCH_CONTEXT_SIZE <= size; at += 16) {
        struct user_regs_struct old;
        if (arch_signal_context(below + at, &old) &&
            memcmp(old.regs, registers->regs, sizeof old.regs) == 0 && old.pc == registers->pc &&
            old.sp == registers->sp)
            return true;
    }
    return false;
}

static bool set_call_number(pid_t tid, int number)
{
    struct iovec value = {&number, sizeof number};
    return ptrace(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &value) == 0;
}

/*
 * The call's result has replaced its first argument in x0. Only /proc shows the original, and only
 * while the thread is marked as being in a call.
 */
bool arch_undo_failure(pid_t tid, const struct space *space, struct user_regs_struct *registers)
{
    if (follows_handler(space, registers) || !set_call_number(tid, (int)registers->regs[8]))
        return false;
    char line[256];
    uint64_t first;
    bool found = procfs_read_line(line, sizeof line, "/proc/%d/syscall", tid) &&
                 sscanf(line, "%*d %" SCNx64, &first) == 1;
    if (!set_call_number(tid, -1) || !found)
        return false;
    registers->regs[0] = first;
    registers->pc -= ARCH_SYSCALL_SIZE;
    return true;
}

bool arch_repeat_call(pid_t tid, const struct space *space, struct user_regs_struct *registers)
{
    return arch_undo_failure(tid, space, registers);
}

void arch_set_pc(struct user_regs_struct *registers, uint64_t pc)
{
    registers->pc = pc;
}

void arch_forget_progress(struct user_regs_struct *registers, long number)
{
    if (number >= 0)
        registers->regs[8] = (uint64_t)number;
}

void arch_prepare_jump(struct user_regs_struct *registers, uint64_t pc, uint64_t sp,
                       uint64_t argument)
{
    registers->pc = pc;
    registers->sp = sp;
    registers->regs[0] = argument;
    /* Stopped just after an indirect branch, the thread would need a landing pad at the new pc. */
    registers->pstate &= ~BRANCH_TYPE;
}

void arch_prepare_syscall(struct user_regs_struct *registers, const struct gadgets *gadgets,
                          uint64_t frame, long number, const uint64_t arguments[6])
{
    arch_prepare_jump(registers, gadgets->syscall, frame, arguments[0]);
    memcpy(registers->regs, arguments, 6 * sizeof *arguments);
    registers->regs[8] = (uint64_t)number;
    registers->regs[30] = gadgets->restorer;
}
