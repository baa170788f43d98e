/*
 * The loader ends by jumping to the address that the auxiliary vector gives as AT_ENTRY. An invalid
 * one stops the command exactly there, on any processor, without a change to its code.
 */
#include "attach/launch.h"

#include "session/gadgets.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

/* It lies in the kernel's half, and is no value that memory holds by chance. */
#define INVALID_ENTRY UINT64_C(0xffff9e7c4e1d5a30)
#define CALL_STOP (SIGTRAP | 0x80)
#define FORK_STOP (SIGTRAP | PTRACE_EVENT_FORK << 8)
#define EXEC_STOP (SIGTRAP | PTRACE_EVENT_EXEC << 8)

static _Noreturn void become_command(const struct launch *launch, char *const *command,
                                     void (*prepare)(void))
{
    char byte;
    close(launch->go[1]);
    if (read(launch->go[0], &byte, 1) == 1) {
        prepare();
        execvp(command[0], command);
        int cause = errno;
        (void)!write(launch->report[1], &cause, sizeof cause);
    }
    _exit(127);
}

static bool read_registers(pid_t pid, struct user_regs_struct *registers)
{
    struct iovec set = {registers, sizeof *registers};
    return ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &set) == 0;
}

static void mend_stack(const struct process *process, uint64_t entry_slot, uint64_t entry)
{
    struct maps maps = {0};
    uint64_t words[512];
    bool has_maps = error_discard(maps_read(&maps, process->pid));
    const struct mapping *stack = has_maps ? maps_find(&maps, entry_slot) : NULL;
    for (uint64_t at = stack ? stack->range.start : UINT64_MAX;
         at <= entry_slot && space_read(&process->space, at, words, sizeof words);
         at += sizeof words)
        for (size_t i = 0; i < COUNT_OF(words); i++)
            if (words[i] == INVALID_ENTRY)
                error_discard(process_write(process, at + i * sizeof entry, &entry, sizeof entry));
    maps_free(&maps);
}

/*
 * A library's constructor has forked, and the child may go on to start the program as well. The
 * loader has read the entry by then, and keeps it in a register, or its callees on the stack. A
 * child with a stack of its own never returns there, and may share its parent's memory.
 */
static void release_child(const struct launch *launch, uint64_t parents_sp)
{
    uint64_t entry = launch->target.process.auxiliary.entry;
    unsigned long child = 0;
    struct process process = {.memory_fd = -1};
    union {
        struct user_regs_struct named;
        uint64_t words[sizeof(struct user_regs_struct) / sizeof(uint64_t)];
    } registers;
    if (ptrace(PTRACE_GETEVENTMSG, launch->pid, 0, &child) != 0 ||
        waitpid((pid_t)child, NULL, __WALL) < 0)
        return;
    if (read_registers((pid_t)child, &registers.named) && arch_sp(&registers.named) == parents_sp) {
        for (size_t i = 0; i < COUNT_OF(registers.words); i++)
            registers.words[i] = registers.words[i] == INVALID_ENTRY ? entry : registers.words[i];
        ptrace(PTRACE_SETREGSET, child, NT_PRSTATUS, &(struct iovec){&registers, sizeof registers});
        if (error_discard(process_open(&process, (pid_t)child)))
            mend_stack(&process, launch->entry_slot, entry);
        process_close(&process);
    }
    ptrace(PTRACE_DETACH, child, 0, 0);
}

static perch_error *set_entry(const struct launch *launch, uint64_t entry)
{
    return process_write(&launch->target.process, launch->entry_slot, &entry, sizeof entry);
}

/*
 * Passes signals on until the exec or the invalid entry. False if the command has ended. The loader
 * has read the vector by the time that it opens a file, and constructors must find the truth there.
 */
static bool run_to_next_stage(const struct launch *launch, bool *execed)
{
    bool is_vector_false = launch->entry_slot;
    for (;;) {
        siginfo_t info;
        struct user_regs_struct registers;
        if (waitid(P_PID, (id_t)launch->pid, &info, WSTOPPED | WEXITED | WNOWAIT) != 0 ||
            info.si_code != CLD_TRAPPED || !read_registers(launch->pid, &registers))
            return false;
        *execed = info.si_status == EXEC_STOP;
        if (*execed || arch_pc(&registers) == INVALID_ENTRY)
            return true;
        if (info.si_status == FORK_STOP)
            release_child(launch, arch_sp(&registers));
        if (info.si_status == CALL_STOP && arch_traced_call(&registers) == SYS_openat)
            is_vector_false =
                !error_discard(set_entry(launch, launch->target.process.auxiliary.entry));
        int signal = info.si_status >> 8 || info.si_status == CALL_STOP ? 0 : info.si_status;
        ptrace(is_vector_false ? PTRACE_SYSCALL : PTRACE_CONT, launch->pid, 0, signal);
    }
}

/*
 * Finds AT_ENTRY in the auxiliary vector, which lies on the new stack after argc, the arguments and
 * the environment.
 */
static uint64_t find_entry_slot(const struct process *process, uint64_t sp)
{
    uint64_t at = sp + sizeof(uint64_t), pair[2];
    for (int ends = 0; ends < 2 && space_read(&process->space, at, pair, sizeof *pair); at += 8)
        ends += pair[0] == 0;
    for (; space_read(&process->space, at, pair, sizeof pair) && pair[0] != AT_NULL; at += 16)
        if (pair[0] == AT_ENTRY)
            return at + sizeof *pair;
    return 0;
}

static perch_error *explain_end(const struct launch *launch)
{
    int cause;
    if (read(launch->report[0], &cause, sizeof cause) == sizeof cause)
        return error_system(cause, "cannot run %s", launch->name);
    return error_new(PERCH_ERROR_EXITED, "the command ended before its program began");
}

static perch_error *run_to_entry(struct launch *launch)
{
    struct process *process = &launch->target.process;
    struct user_regs_struct registers;
    bool execed = false;
    if (!run_to_next_stage(launch, &execed))
        return explain_end(launch);
    /* A library's constructor may exec again. */
    while (execed) {
        process_close(process);
        perch_error *error = process_open(process, launch->pid);
        if (error || !process->auxiliary.loader || !read_registers(launch->pid, &registers))
            return error;
        launch->entry_slot = find_entry_slot(process, arch_sp(&registers));
        if ((error = set_entry(launch, INVALID_ENTRY)))
            return error;
        ptrace(PTRACE_SYSCALL, launch->pid, 0, 0);
        if (!run_to_next_stage(launch, &execed))
            return explain_end(launch);
    }
    read_registers(launch->pid, &registers);
    arch_set_pc(&registers, process->auxiliary.entry);
    return error_first(set_entry(launch, process->auxiliary.entry),
                       tracee_set_registers(borrow_tracee(launch->borrow), &registers));
}

/*
 * musl sets its stack canary only after the entry. On aarch64 all threads share it, and the change
 * would kill ours. So it gets its value now. Newer releases clear the second byte, as this does.
 */
static perch_error *settle_canary(const struct target *target)
{
    const struct process *process = &target->process;
    struct symbol guard;
    unsigned char canary[sizeof(uint64_t)];
    if (target->libc_kind != LIBC_MUSL ||
        !modules_find(&target->modules, "__stack_chk_guard", &guard))
        return NULL;
    perch_error *error = process_read(process, process->auxiliary.random, canary, sizeof canary);
    canary[1] = 0;
    if (!error)
        error = process_write(process, process->auxiliary.random, canary, sizeof canary);
    return error ? error : process_write(process, guard.address, canary, sizeof canary);
}

static perch_error *hold_job(void *argument)
{
    struct launch *launch = argument;
    struct borrow *borrow = launch->borrow;
    struct tracee *tracee = borrow_tracee(borrow);
    /* If perch dies now, the command must not go on to its invalid entry. */
    long options =
        PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK | PTRACE_O_EXITKILL;
    if (ptrace(PTRACE_SEIZE, launch->pid, 0, options) != 0 || write(launch->go[1], "", 1) != 1)
        return error_system(errno, "cannot trace the command");
    tracee->process = &launch->target.process;
    tracee->tid = launch->pid;
    perch_error *error = run_to_entry(launch);
    if (error)
        return error;
    tracee->state = TRACEE_AT_SIGNAL;
    tracee_follow_clones(tracee, false);
    if ((error = tracee_halt(tracee, &launch->timeouts)) ||
        (error = target_refresh(&launch->target, &launch->timeouts)) ||
        (error = settle_canary(&launch->target)))
        return error;
    borrow->gadgets = gadgets_find(&launch->target);
    borrow->timed_call = -1;
    const char *obstacle = borrow_inspect(borrow);
    return obstacle ? error_new(PERCH_ERROR_UNSUPPORTED, "the command %s", obstacle) : NULL;
}

static perch_error *start_child(struct launch *launch, char *const *command, void (*prepare)(void))
{
    if (pipe2(launch->go, O_CLOEXEC) != 0 || pipe2(launch->report, O_CLOEXEC | O_NONBLOCK) != 0 ||
        (launch->pid = fork()) < 0)
        return error_system(errno, "cannot start %s", command[0]);
    if (launch->pid == 0)
        become_command(launch, command, prepare);
    return tracer_run(&launch->borrow->tracer, hold_job, launch);
}

perch_error *launch_start(struct launch *launch, char *const *command, void (*prepare)(void))
{
    *launch = (struct launch){.name = command[0],
                              .timeouts = timeouts_of(0, NULL, NULL),
                              .target.process.memory_fd = -1,
                              .borrow = calloc(1, sizeof *launch->borrow),
                              .go = {-1, -1},
                              .report = {-1, -1}};
    if (!launch->borrow)
        return error_no_memory();
    launch->borrow->target = &launch->target;
    launch->borrow->timeouts = &launch->timeouts;
    perch_error *error = start_child(launch, command, prepare);
    for (int end = 0; end < 2; end++) {
        close_variable(&launch->go[end]);
        close_variable(&launch->report[end]);
    }
    return error ? error_first(error, launch_release(launch, false)) : NULL;
}

static perch_error *release_job(void *borrow)
{
    return borrow_give_back(borrow, false);
}

perch_error *launch_release(struct launch *launch, bool run)
{
    if (!launch->borrow)
        return NULL;
    if (!run && launch->pid > 0)
        kill(launch->pid, SIGKILL);
    struct tracer *tracer = &launch->borrow->tracer;
    perch_error *error = tracer->alive ? tracer_run(tracer, release_job, launch->borrow) : NULL;
    free(launch->borrow);
    launch->borrow = NULL;
    target_close(&launch->target);
    if (run)
        return error;
    perch_error_free(error);
    return NULL;
}
