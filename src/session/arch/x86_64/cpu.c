#include "session/arch/arch.h"

#include <ucontext.h>

enum { FLAG_TRAP = 0x100, FLAG_DIRECTION = 0x400, FLAG_ALIGNMENT_CHECK = 0x40000 };
enum { USER_CODE_SEGMENT = 0x33, SYSCALL_INSTRUCTION = 0x050f, LOAD_EAX = 0xb8 };

const struct pattern arch_syscall_patterns[] = {{"\x0f\x05\xc3", 3}, {0}};
const struct pattern arch_restorer_patterns[] = {
    {"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9}, {"\xb8\x0f\0\0\0\x0f\x05", 7}, {0}};

uint64_t arch_pc(const struct user_regs_struct *registers)
{
    return registers->rip;
}

uint64_t arch_sp(const struct user_regs_struct *registers)
{
    return registers->rsp;
}

int64_t arch_result(const struct user_regs_struct *registers)
{
    return (int64_t)registers->rax;
}

uint64_t arch_thread_pointer(pid_t tid, const struct user_regs_struct *registers)
{
    (void)tid;
    return registers->fs_base;
}

struct cfi_frame arch_first_frame(const struct user_regs_struct *r)
{
    return (struct cfi_frame){{r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp,
                               r->r8, r->r9, r->r10, r->r11, r->r12, r->r13, r->r14, r->r15},
                              r->rip};
}

/* An entry of the PLT is a jump through a slot, perhaps after endbr64 or with a bnd prefix. */
bool arch_leave_stub(const struct space *space, struct cfi_frame *frame, bool in_vdso)
{
    (void)in_vdso;
    char code[8] = "";
    space->read_some(space, frame->pc, code, sizeof code - 1);
    const char *jump = code + (starts_with(code, "\xf3\x0f\x1e\xfa") ? 4 : 0);
    uint64_t *sp = &frame->registers[ARCH_STACK_REGISTER];
    if (!starts_with(jump + (*jump == '\xf2'), "\xff\x25") ||
        !space_read(space, *sp, &frame->pc, sizeof frame->pc))
        return false;
    *sp += sizeof frame->pc;
    return true;
}

uint64_t arch_plain_address(uint64_t address)
{
    return address;
}

long arch_traced_call(const struct user_regs_struct *registers)
{
    return (long)registers->orig_rax;
}

static bool is_syscall_at(const struct space *space, uint64_t address)
{
    uint16_t instruction;
    return space_read(space, address, &instruction, sizeof instruction) &&
           instruction == SYSCALL_INSTRUCTION;
}

struct syscall_site arch_syscall_site(const struct space *space, const struct user_regs_struct *r)
{
    /* orig_rax lingers when a signal has just moved the thread into its handler. */
    if ((int64_t)r->orig_rax < 0 || !is_syscall_at(space, r->rip - ARCH_SYSCALL_SIZE))
        return (struct syscall_site){.phase = CALL_NONE};
    int64_t result = arch_result(r);
    return (struct syscall_site){asks_for_restart(result) ? CALL_WILL_RESTART : CALL_FINISHED,
                                 (long)r->orig_rax,
                                 {r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9},
                                 result};
}

long arch_coded_call(const struct space *space, const struct user_regs_struct *registers)
{
    struct __attribute__((packed)) {
        uint8_t opcode;
        uint32_t value;
    } load;
    if (space_read(space, registers->rip - ARCH_SYSCALL_SIZE - sizeof load, &load, sizeof load) &&
        load.opcode == LOAD_EAX)
        return load.value;
    return -1;
}

bool arch_signal_context(const unsigned char *bytes, struct user_regs_struct *interrupted)
{
    uint64_t head[2];
    memcpy(head, bytes, sizeof head);
    if (head[0] == 0 || head[0] > 7 || head[1] != 0)
        return false;
    mcontext_t context;
    memcpy(&context, bytes + offsetof(ucontext_t, uc_mcontext), sizeof context);
    const unsigned long long *r = (const unsigned long long *)context.gregs;
    *interrupted = (struct user_regs_struct){
        .rax = r[REG_RAX],
        .rbx = r[REG_RBX],
        .rcx = r[REG_RCX],
        .rdx = r[REG_RDX],
        .rsi = r[REG_RSI],
        .rdi = r[REG_RDI],
        .rbp = r[REG_RBP],
        .rsp = r[REG_RSP],
        .r8 = r[REG_R8],
        .r9 = r[REG_R9],
        .r10 = r[REG_R10],
        .r11 = r[REG_R11],
        .r12 = r[REG_R12],
        .r13 = r[REG_R13],
        .r14 = r[REG_R14],
        .r15 = r[REG_R15],
        .rip = r[REG_RIP],
    };
    return (context.gregs[REG_CSGSFS] & 0xffff) == USER_CODE_SEGMENT && context.fpregs &&
           (uintptr_t)context.fpregs % 64 == 0;
}

/* For a handler with SA_RESTART, the kernel has pointed the thread back at the instruction. */
struct syscall_site arch_interrupted_site(const struct space *space,
                                          const struct user_regs_struct *r)
{
    struct syscall_site site = {.arguments = {r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9}};
    if (is_syscall_at(space, r->rip)) {
        site.phase = CALL_WILL_RESTART;
        site.number = (long)r->rax;
    } else if (is_syscall_at(space, r->rip - ARCH_SYSCALL_SIZE)) {
        site.phase = CALL_FINISHED;
        site.number = arch_coded_call(space, r);
        site.result = arch_result(r);
    }
    return site;
}

void arch_set_pc(struct user_regs_struct *registers, uint64_t pc)
{
    registers->rip = pc;
}

bool arch_undo_failure(pid_t tid, const struct space *space, struct user_regs_struct *registers)
{
    (void)tid, (void)space;
    registers->rax = (uint64_t)RESTART_UNLESS_HANDLED;
    return true;
}

bool arch_repeat_call(pid_t tid, const struct space *space, struct user_regs_struct *registers)
{
    (void)tid, (void)space;
    registers->rax = (uint64_t)RESTART_ALWAYS;
    return true;
}

void arch_forget_progress(struct user_regs_struct *registers, long number)
{
    if (number < 0 || arch_result(registers) != RESTART_FROM_BLOCK)
        return;
    registers->orig_rax = (uint64_t)number;
    registers->rax = (uint64_t)RESTART_UNLESS_HANDLED;
}

void arch_prepare_jump(struct user_regs_struct *registers, uint64_t pc, uint64_t sp,
                       uint64_t argument)
{
    registers->rip = pc;
    registers->rsp = sp;
    registers->rdi = argument;
    /*
     * Mark the thread as being in no system call. Otherwise the kernel would restart its
     * interrupted call by moving our new pc back.
     */
    registers->orig_rax = UINT64_MAX;
    registers->eflags &= ~(uint64_t)(FLAG_TRAP | FLAG_DIRECTION | FLAG_ALIGNMENT_CHECK);
}

void arch_prepare_syscall(struct user_regs_struct *registers, const struct gadgets *gadgets,
                          uint64_t frame, long number, const uint64_t arguments[6])
{
    arch_prepare_jump(registers, gadgets->syscall, frame, arguments[0]);
    registers->rax = (uint64_t)number;
    registers->rsi = arguments[1];
    registers->rdx = arguments[2];
    registers->r10 = arguments[3];
    registers->r8 = arguments[4];
    registers->r9 = arguments[5];
}
