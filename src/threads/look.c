#include "threads/look.h"

#include "process/access.h"
#include "session/pause.h"
#include "session/syscalls.h"
#include "threads/arch/code.h"
#include "threads/in_python.h"
#include "threads/proof.h"

#include <sys/syscall.h>

/* A thread that wakes often is caught at rest, or else running, within a few tries. */
enum { MOST_TRIES = 50, FIRST_PAUSED_COPY = 512 * KIB };
enum { FIRST_COPY = 32 * KIB, LARGEST_COPY = 8 * MIB, NAMED_FRAMES = 4, REST_PER_MAPS_TIME = 100 };

void observatory_free(struct observatory *observatory)
{
    census_free(&observatory->census);
    table_free(&observatory->frame_sizes);
    free(observatory->copy);
}

bool observer_refresh_maps(struct observer *observer)
{
    uint64_t started = now_ns();
    if (started < observer->maps_due_at)
        return false;
    bool read = address_space_read(observer->space);
    observer->maps_due_at = now_ns() + (now_ns() - started) * REST_PER_MAPS_TIME;
    return read;
}

bool observer_check_frozen(struct observer *observer)
{
    const struct process *process = &observer->process;
    struct task_stat stat;
    if (!procfs_stat(process->tid, &stat) || stat.state == 'T')
        return false;
    bool was_frozen = observer->is_frozen;
    perch_error *halt = access_check_runnable(process->pid, process->tid);
    observer->is_frozen = perch_error_code(halt) == PERCH_ERROR_STOPPED;
    perch_error_free(halt);
    return observer->is_frozen != was_frozen;
}

/* A thread's state at one instant. It is taken while the thread cannot run, and unwound later. */
struct capture {
    struct observer *observer;
    struct subject *subject;
    struct look *look;
    struct thread_snapshot thread;
    struct python_capture python;
};

static struct capture capture_begin(struct observer *observer, struct subject *subject,
                                    struct look *look)
{
    struct observatory *observatory = observer->observatory;
    in_python_identify(observer, subject);
    subject->stack_size = MAX(subject->stack_size, FIRST_COPY);
    if (observatory->copy_size < subject->stack_size) {
        observatory->copy_size = subject->stack_size;
        observatory->copy = must_have(realloc(observatory->copy, observatory->copy_size));
    }
    return (struct capture){observer, subject, look, .thread.stack = observatory->copy};
}

/* All that is read of a thread's own memory is read here, while it is held or watched not to run.
 */
static void read_still_thread(struct capture *capture, uint64_t futex)
{
    const struct space *memory = &capture->observer->process.space;
    capture->thread.stack_size =
        memory->read_some(memory, capture->thread.registers[MACHINE_SP],
                          capture->observer->observatory->copy, capture->subject->stack_size);
    capture->python = in_python_capture(capture->observer, capture->subject, futex, capture->look);
}

static const char *explain_end(enum unwind_end end)
{
    switch (end) {
    case UNWIND_WHOLE:
        return NULL;
    case UNWIND_NEEDS_REGISTER:
        return "the rest of the stack needs a register that only a stop would show";
    case UNWIND_NO_TABLES:
        return "the rest of the stack lies beyond code that has no unwind tables";
    case UNWIND_TOO_DEEP:
        return "the stack is too deep to show whole";
    default:
        return "the rest of the stack is damaged, or cannot be read";
    }
}

/* Returns false if the copy was too short, and the next will be longer. */
static bool unwind_capture(struct capture *capture)
{
    struct observer *observer = capture->observer;
    struct native_stack *stack = &capture->look->stack;
    struct proof first = {&observer->process.space, observer->space,
                          &observer->observatory->frame_sizes, capture->thread, .stack = stack};
    struct proof proof = first;
    proof_unwind(&proof);
    bool met_new_code = stack->end == UNWIND_NOT_CODE ||
                        (stack->end != UNWIND_WHOLE && !stack->frames[0].location->file);
    if (met_new_code && observer_refresh_maps(observer)) {
        proof = first;
        proof_unwind(&proof);
    }
    capture->look->remark = explain_end(stack->end);
    size_t *size = &capture->subject->stack_size;
    if (stack->end == UNWIND_WHOLE || (stack->end != UNWIND_OFF_COPY && !proof.ran_off_copy) ||
        capture->thread.stack_size < *size || *size >= LARGEST_COPY)
        return true;
    *size *= 4;
    return false;
}

static struct waiter waiter_of(struct observer *observer, const struct subject *subject,
                               struct kernel_entry entry)
{
    return (struct waiter){&observer->process, &observer->observatory->census, subject->handle.tid,
                           entry};
}

static void explain_futex(const struct waiter *waiter, struct look *look)
{
    const char *functions[NAMED_FRAMES + 1] = {0};
    for (size_t i = 0; look->cause.address && i < MIN(look->stack.count, NAMED_FRAMES); i++)
        functions[i] = location_symbol(look->stack.frames[i].location);
    cause_explain_futex(waiter, functions, &look->cause);
}

static void set_register(struct thread_snapshot *thread, unsigned number, uint64_t value)
{
    thread->registers[number] = value;
    thread->unknown &= ~(UINT64_C(1) << number);
}

static void take_registers(struct thread_snapshot *thread, const struct kernel_entry *entry)
{
    thread->unknown = UINT64_MAX;
    set_register(thread, MACHINE_SP, entry->sp);
    set_register(thread, MACHINE_PC, entry->pc);
    /* vfork keeps its return address in one of these. */
    for (size_t i = 0; entry->call != NO_CALL && i < COUNT_OF(entry->arguments); i++)
        set_register(thread, code_argument_registers[i], entry->arguments[i]);
}

static enum look_result read_blocked(struct observer *observer, struct subject *subject,
                                     struct look *look)
{
    const struct waiter waiter = waiter_of(observer, subject, look->entry);
    cause_read(&waiter, &look->cause);
    struct capture capture;
    do {
        capture = capture_begin(observer, subject, look);
        take_registers(&capture.thread, &look->entry);
        read_still_thread(&capture, look->cause.address);
        if (!thread_has_not_run(&subject->handle, &look->clock))
            return LOOK_MOVED;
    } while (!unwind_capture(&capture));
    explain_futex(&waiter, look);
    in_python_complete(observer, subject, &capture.python, look);
    return LOOK_DONE;
}

enum look_result look_from_outside(struct observer *observer, struct subject *subject,
                                   struct look *look)
{
    const struct thread_handle *thread = &subject->handle;
    memset(look, 0, offsetof(struct look, stack.frames));
    if (!thread_read_clock(thread, &look->clock))
        return LOOK_GONE;
    enum thread_position position = thread_locate(thread, &look->entry);
    if (position == THREAD_GONE || !thread_read_label(thread, &look->label))
        return LOOK_GONE;
    if (position == THREAD_RUNNABLE || (position == THREAD_HIDDEN && look->label.state == 'R'))
        return LOOK_RUNNABLE;
    look->blocked = true;
    look->is_frozen = observer->is_frozen;
    look->cause.kind = "other";
    /* A thread on its way out, or one of the kernel's workers, has no registers to show. */
    if (position == THREAD_HIDDEN || !look->entry.sp) {
        look->remark = "the kernel does not show where the thread is";
        return LOOK_REFUSED;
    }
    return read_blocked(observer, subject, look);
}

static bool needs_pause(const struct look *look)
{
    enum unwind_end end = look->stack.end;
    if (end != UNWIND_NEEDS_REGISTER && end != UNWIND_NO_TABLES)
        return false;
    /* A thread in state D would not stop, and one in state t has a tracer. */
    if (look->label.state != 'S' && look->label.state != 'T')
        return false;
    if (look->entry.call == NO_CALL)
        return look->label.state == 'T';
    return syscall_disturbance(look->entry.call, look->entry.arguments) <= DISTURBS_IF_WE_DIE &&
           strcmp(look->cause.kind, "socket") != 0;
}

static bool is_as_found(void *context)
{
    const struct capture *capture = context;
    const struct thread_handle *thread = &capture->subject->handle;
    if (capture->look->blocked)
        return thread_has_not_run(thread, &capture->look->clock);
    return thread_locate(thread, &(struct kernel_entry){0}) != THREAD_BLOCKED;
}

static void read_paused(void *context, const struct tracee *tracee)
{
    struct capture *capture = context;
    struct cfi_frame frame = arch_first_frame(&tracee->registers);
    memcpy(capture->thread.registers, frame.registers, sizeof capture->thread.registers);
    capture->thread.registers[MACHINE_PC] = frame.pc;
    struct syscall_site site = arch_syscall_site(&tracee->process->space, &tracee->registers);
    read_still_thread(capture,
                      site.phase != CALL_NONE && site.number == SYS_futex ? site.arguments[0] : 0);
    capture->look->cut_transfer = site.phase == CALL_FINISHED && site.result > 0 &&
                                  (site.number == SYS_write || site.number == SYS_sendto) &&
                                  (uint64_t)site.result < site.arguments[2];
    /* With a stop in each try, that read would never end. */
    capture->look->cut_transfer |= tracee->repeats_read;
}

/* Ctrl-Z must not suspend us with the thread in our hold. */
static perch_error *pause_unsuspended(struct capture *capture, struct pause *pause)
{
    sigset_t suspending, before;
    sigemptyset(&suspending);
    sigaddset(&suspending, SIGTSTP);
    sigaddset(&suspending, SIGTTIN);
    sigaddset(&suspending, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &suspending, &before);
    perch_error *error =
        pause_thread(&capture->observer->process, capture->subject->handle.tid, pause);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

static enum look_result explain_failure(perch_error *error, struct look *look)
{
    enum perch_code code = perch_error_code(error);
    perch_error_free(error);
    if (code == PERCH_ERROR_EXITED || code == PERCH_ERROR_EXECED)
        return LOOK_GONE;
    if (!look->remark)
        look->remark = code == PERCH_ERROR_BUSY      ? "it runs, and another tracer has it"
                       : code == PERCH_ERROR_TIMEOUT ? "it runs, and did not stop in time"
                                                     : "it runs, and perch may not stop it";
    return LOOK_REFUSED;
}

/* The stop was a turn on a processor. Later checks start from the moment that the wait resumed. */
static void await_same_wait(const struct thread_handle *thread, struct look *look)
{
    for (int attempt = 0; attempt < 200; attempt++, sleep_ns(100 * MICROSECOND)) {
        struct thread_clock clock;
        struct kernel_entry entry;
        if (!thread_read_clock(thread, &clock) || thread_locate(thread, &entry) != THREAD_BLOCKED)
            continue;
        if (entry.sp == look->entry.sp && entry.pc == look->entry.pc &&
            thread_has_not_run(thread, &clock)) {
            look->clock = clock;
            return;
        }
    }
}

static bool is_kernel_worker(const struct subject *subject)
{
    struct task_stat stat;
    return procfs_stat(subject->handle.tid, &stat) && stat.kernel_worker;
}

enum look_result look_by_pause(struct observer *observer, struct subject *subject,
                               struct look *look)
{
    if (is_kernel_worker(subject)) {
        look->remark =
            "it is the kernel's worker for io_uring, and runs none of the program's code";
        return LOOK_REFUSED;
    }
    struct capture capture;
    do {
        capture = capture_begin(observer, subject, look);
        struct pause pause = {.is_wanted = is_as_found, .read = read_paused, .context = &capture};
        perch_error *error = pause_unsuspended(&capture, &pause);
        if (error)
            return explain_failure(error, look);
        if (!pause.happened)
            return LOOK_MOVED;
        look->pause_ns += pause.held_ns;
        observer->longest_pause_ns = MAX(observer->longest_pause_ns, MAX(pause.held_ns, 1));
        if (look->blocked)
            await_same_wait(&subject->handle, look);
    } while (!unwind_capture(&capture));
    if (look->blocked && !look->cause.object[0]) {
        const struct waiter waiter = waiter_of(observer, subject, look->entry);
        explain_futex(&waiter, look);
    }
    in_python_complete(observer, subject, &capture.python, look);
    return LOOK_DONE;
}

static enum look_result look_once(struct observer *observer, struct subject *subject,
                                  struct look *look)
{
    enum look_result result = look_from_outside(observer, subject, look);
    bool incomplete = result == LOOK_DONE && needs_pause(look);
    if (result != LOOK_RUNNABLE && (!incomplete || observer->is_frozen))
        return result;
    /* A long copy is better than a second stop. */
    subject->stack_size = MAX(subject->stack_size, FIRST_PAUSED_COPY);
    return look_by_pause(observer, subject, look);
}

bool look_at_thread(struct observer *observer, struct subject *subject, struct look *look)
{
    enum look_result result = LOOK_MOVED;
    for (int i = 0; i < MOST_TRIES && result == LOOK_MOVED; i++)
        result = look_once(observer, subject, look);
    if (result == LOOK_MOVED) {
        look->blocked = false;
        look->cause = (struct wait_cause){0};
        look->stack.count = 0;
        look->remark = "it woke or began to wait during each try to read it";
    }
    return result != LOOK_GONE;
}

bool look_still_holds(struct observer *observer, const struct subject *subject,
                      const struct thread_clock *clock, const struct wait_cause *cause)
{
    return cause_still_holds(&observer->process.space, cause) &&
           thread_has_not_run(&subject->handle, clock);
}
