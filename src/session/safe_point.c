#include "session/safe_point.h"

#include "session/patch_areas.h"
#include "session/signal_frame.h"
#include "session/syscalls.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

enum { DEEPEST_STACK = 256, DEEPEST_HANDLER = 16, SCANNED_STACK = 64 * KIB };
enum { GET_SYSCALL_DISPATCH = 0x4211 };
enum { CONTENDED = 2 }; /* the value of a lock that has waiters */

static const char in_libc[] = "is inside the C library";
static const char in_loader[] = "is inside the dynamic loader";
static const char in_allocator[] = "is inside the allocator";
static const char in_handler[] = "is in a signal handler, and the code that the signal interrupted "
                                 "may hold a lock of the C library or the allocator";

static void add_functions(struct danger_map *map, const struct module *module,
                          const char *const *names)
{
    for (struct symbol symbol; module && *names; names++)
        if (map->locking_count < COUNT_OF(map->locking_functions) &&
            image_find(&module->image, *names, NULL, &symbol))
            map->locking_functions[map->locking_count++] = symbol.address;
}

/* Not the whole extent: on aarch64 the kernel may put the vDSO in a gap of the loader. */
static struct range code_of(const struct module *module)
{
    return module ? module->image.code : (struct range){0};
}

static struct range function_range(const struct module *module, const char *name)
{
    struct symbol symbol;
    if (!module || !image_find(&module->image, name, NULL, &symbol))
        return (struct range){0};
    return (struct range){symbol.address, symbol.address + symbol.size};
}

void danger_map_build(struct danger_map *map, const struct target *target)
{
    static const char *const allocating[] = {
        "malloc", "free", "calloc", "realloc", "memalign", "posix_memalign", "aligned_alloc", NULL};
    /* These hold a lock while they call back into the program, or write to its files. */
    static const char *const calling_out[] = {"dl_iterate_phdr", "fork",         "pthread_create",
                                              "malloc_info",     "malloc_stats", NULL};
    const struct modules *modules = &target->modules;
    const struct auxiliary *auxiliary = &target->process.auxiliary;
    *map = (struct danger_map){.target = target,
                               .libc = code_of(target->libc),
                               .threads = code_of(target->threads),
                               .vdso = code_of(modules_at(modules, auxiliary->vdso))};
    const struct module *loader =
        modules_at(modules, auxiliary->loader ? auxiliary->loader : auxiliary->entry);
    if (loader != target->libc)
        map->loader = code_of(loader);
    const struct module *runtime[] = {target->libc, target->threads, loader};
    for (size_t i = 0; i < COUNT_OF(map->runtime); i++)
        if (runtime[i])
            map->runtime[i] = runtime[i]->image.extent;
    add_functions(map, target->libc, allocating);
    add_functions(map, target->libc, calling_out);

    struct symbol symbol;
    map->raw_syscall = function_range(target->libc, "syscall");
    static const char *const signalling[] = {"pthread_sigmask", "sigprocmask", "kill"};
    for (size_t i = 0; i < COUNT_OF(signalling); i++)
        map->signalling[i] = function_range(target->libc, signalling[i]);
    map->barrier = function_range(target->threads, "pthread_barrier_wait");
    const struct module *allocator = modules_find(modules, "calloc", &symbol);
    if (allocator && allocator != target->libc) {
        map->allocator = code_of(allocator);
        /* A sanitizer's runtime wraps read and the rest of libc as well. */
        map->allocator_is_mixed =
            allocator == modules->items || image_find(&allocator->image, "read", NULL, &symbol);
        add_functions(map, allocator, allocating);
    }
    const struct range locking[] = {map->libc, map->threads, map->allocator};
    for (size_t i = 0; i < COUNT_OF(locking); i++)
        map->runtime_is_patched |= patches_are_in(&target->process, &target->maps, locking[i]);
}

static bool is_libc(const struct danger_map *map, uint64_t address)
{
    return range_has(map->libc, address) || range_has(map->threads, address);
}

static bool is_runtime_data(const struct danger_map *map, uint64_t address)
{
    for (size_t i = 0; i < COUNT_OF(map->runtime); i++)
        if (range_has(map->runtime[i], address))
            return true;
    return false;
}

static bool is_sensitive(const struct danger_map *map, uint64_t address)
{
    return is_libc(map, address) || range_has(map->loader, address) ||
           range_has(map->allocator, address);
}

static bool is_locking(const struct danger_map *map, struct range function)
{
    for (size_t i = 0; i < map->locking_count; i++)
        if (range_has(function, map->locking_functions[i]))
            return true;
    return false;
}

static bool is_contended_mutex(const struct danger_map *map, const struct syscall_site *site)
{
    struct {
        uint32_t lock, count, owner, users;
    } mutex;
    return space_read(&map->target->process.space, site->arguments[0], &mutex, sizeof mutex) &&
           (uint32_t)site->arguments[2] == CONTENDED && mutex.owner &&
           mutex.owner <= FUTEX_TID_MASK >> 8 && mutex.users && mutex.users <= UINT16_MAX;
}

/*
 * A thread that waits for libc's own purposes may hold one of its locks, as setuid does. glibc uses
 * a plain private wait for those, and for the program only in mutexes, barriers and, before 2.33,
 * condition variables, which wait on 0.
 */
static bool waits_for_libc(const struct danger_map *map, uint64_t pc,
                           const struct syscall_site *site)
{
    uint64_t word = site->arguments[0];
    if (site->phase == CALL_FINISHED || is_runtime_data(map, word))
        return true;
    return map->target->libc_kind == LIBC_GLIBC && is_libc(map, pc) &&
           (uint32_t)site->arguments[1] == FUTEX_WAIT_PRIVATE &&
           (uint32_t)site->arguments[2] != 0 && !range_has(map->raw_syscall, pc) &&
           !range_has(map->barrier, pc) && !is_contended_mutex(map, site);
}

static bool is_waiting(const struct danger_map *map, uint64_t pc, const struct syscall_site *site,
                       bool was_blocked)
{
    if (site->phase == CALL_NONE)
        return false;
    if (!syscall_is_wait(site->number, site->arguments))
        return was_blocked && !syscall_is_housekeeping(site->number);
    if (site->number == SYS_futex && waits_for_libc(map, pc, site))
        return false;
    /* These are how an allocator waits for a lock of its own. */
    bool may_be_lock = site->number == SYS_sched_yield ||
                       (site->number == SYS_futex && (uint32_t)site->arguments[2] == CONTENDED &&
                        (site->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT);
    return !(map->allocator_is_mixed && may_be_lock);
}

/* A signal that a thread sends to itself, or unblocks, arrives as that system call returns. */
static bool let_signal_in(const struct danger_map *map, uint64_t pc,
                          const struct syscall_site *site)
{
    for (size_t i = 0; i < COUNT_OF(map->signalling); i++)
        if (range_has(map->signalling[i], pc))
            return true;
    /* musl does these under its own locks too, and has no unwind tables that would show when. */
    return map->target->libc_kind == LIBC_GLIBC && site->phase == CALL_FINISHED &&
           (site->number == SYS_tgkill || site->number == SYS_rt_sigprocmask ||
            site->number == SYS_rt_sigqueueinfo);
}

/* Whether a signal found its thread in a system call during which libc holds no lock. */
static bool was_at_rest(const struct danger_map *map, const struct space *space,
                        const struct user_regs_struct *interrupted)
{
    uint64_t pc = arch_pc(interrupted);
    struct syscall_site site = arch_interrupted_site(space, interrupted);
    bool cut_short = site.phase == CALL_FINISHED && site.result == -EINTR;
    if (cut_short) {
        site.phase = CALL_WILL_RESTART;
        /* Of all waits, only one on a futex can be libc's own, and its operation gives it away. */
        if (site.number < 0 && (uint32_t)site.arguments[1] == FUTEX_WAIT_PRIVATE)
            site.number = SYS_futex;
    }
    return is_waiting(map, pc, &site, cut_short) || let_signal_in(map, pc, &site);
}

static const char *obstacle_at(const struct danger_map *map, uint64_t pc)
{
    if (range_has(map->loader, pc))
        return in_loader;
    return range_has(map->allocator, pc) && !map->allocator_is_mixed ? in_allocator : NULL;
}

/*
 * Where unwinding ends early, look for signal frames above it. One that starts right there is live,
 * but is not known to be the kernel's. Any other may be left over from long ago, and matters only
 * if it interrupted a lock's owner.
 */
static const char *scan_for_handler(const struct danger_map *map, uint64_t sp)
{
    const struct space *space = &map->target->process.space;
    const struct mapping *stack = maps_find(&map->target->maps, sp);
    size_t size = stack ? MIN(SCANNED_STACK, stack->range.end - sp) : SCANNED_STACK;
    AUTO_FREE unsigned char *bytes = malloc(size);
    if (!bytes)
        return "has a stack that perch has no memory to read";
    size = space->read_some(space, sp, bytes, size);
    for (size_t at = 0; at + ARCH_CONTEXT_SIZE <= size; at += sizeof(uint64_t)) {
        struct user_regs_struct interrupted;
        if (!arch_signal_context(bytes + at, &interrupted))
            continue;
        uint64_t pc = arch_pc(&interrupted);
        if (at == ARCH_CONTEXT_OFFSET || obstacle_at(map, pc) ||
            (is_sensitive(map, pc) && !was_at_rest(map, space, &interrupted)))
            return in_handler;
    }
    return NULL;
}

/*
 * Judges the frames from `registers` up to the root, or up to a signal frame. In that case it sets
 * `signal->address`, and the code that the signal interrupted has yet to be judged.
 */
static const char *walk_stack(const struct danger_map *map,
                              const struct user_regs_struct *registers, bool at_rest,
                              struct signal_frame *signal)
{
    const struct space *space = &map->cache.space;
    struct cfi_frame frame = arch_first_frame(registers);
    signal->address = 0;
    if (map->allocator_is_mixed && !at_rest)
        return "is computing, and the program's built-in allocator cannot be told from the rest";
    if (map->runtime_is_patched && !at_rest)
        return "is computing, and another perch has patched the C library or the allocator";
    for (int depth = 0; depth < DEEPEST_STACK; depth++) {
        uint64_t pc = arch_plain_address(frame.pc) - (depth > 0);
        uint64_t sp = frame.registers[ARCH_STACK_REGISTER];
        const char *obstacle = obstacle_at(map, pc);
        if (obstacle)
            return obstacle;
        const struct module *module = modules_at(&map->target->modules, pc);
        struct cfi_function function;
        if (depth > 0 && signal_frame_read(space, pc + 1, sp, signal))
            return NULL;
        enum cfi_step step = cfi_unwind(space, module ? module->image.unwind_index : 0, pc,
                                        ARCH_STACK_REGISTER, &frame, &function);
        if (is_locking(map, function.range))
            return is_libc(map, pc) ? in_libc : in_allocator;
        /* A leaf that the program called itself, such as memcpy, holds nothing. */
        bool called_leaf =
            step == CFI_CALLER && function.frameless && !is_libc(map, arch_plain_address(frame.pc));
        if (depth == 0 && !at_rest && is_libc(map, pc) && !called_leaf)
            return in_libc;
        if (step == CFI_OUTERMOST)
            return NULL;
        if (step == CFI_UNKNOWN &&
            (depth || !arch_leave_stub(space, &frame, range_has(map->vdso, pc))))
            return scan_for_handler(map, sp);
    }
    return scan_for_handler(map, frame.registers[ARCH_STACK_REGISTER]);
}

static bool has_other_threads(pid_t pid)
{
    struct pid_list threads = {0};
    bool alone = procfs_list(&threads, "/proc/%d/task", pid) && threads.count == 1;
    pid_list_free(&threads);
    return !alone;
}

/* A handler is as safe as the code that it interrupted, which may be another handler. */
static const char *judge_handlers(const struct danger_map *map, struct signal_frame signal)
{
    for (int depth = 0; signal.address; depth++) {
        /*
         * A borrowed thread leaves that stack, so the kernel takes it to be free. If another thread
         * then called setuid, the handler of libc's own signal would overwrite the live frames.
         */
        if (signal.on_alternate_stack && has_other_threads(map->target->process.pid))
            return "is in a signal handler on an alternate stack";
        struct user_regs_struct interrupted = signal.interrupted;
        if (depth == DEEPEST_HANDLER ||
            walk_stack(map, &interrupted, was_at_rest(map, &map->cache.space, &interrupted),
                       &signal))
            return in_handler;
    }
    return NULL;
}

const char *safe_point_obstacle(struct danger_map *map, const struct tracee *tracee,
                                const struct syscall_site *site, bool was_blocked)
{
    uint64_t mask = 0;
    /* musl blocks its own signal while it makes all threads wait for each other. */
    if (map->target->libc_kind == LIBC_MUSL &&
        (ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof mask, &mask) != 0 ||
         mask & libc_signal(map->target)))
        return in_libc;
    bool waiting = is_waiting(map, arch_pc(&tracee->registers), site, was_blocked);
    page_cache_init(&map->cache, &map->target->process.space);
    struct signal_frame signal;
    const char *obstacle = walk_stack(map, &tracee->registers, waiting, &signal);
    return obstacle ? obstacle : judge_handlers(map, signal);
}

/* The kernel aborts such a sequence only if it finds the thread inside it on the way back. */
static bool in_restartable_sequence(const struct tracee *tracee)
{
    struct {
        uint64_t header, start, length;
    } sequence;
    uint64_t area = tracee_rseq_area(tracee), current = 0;
    const struct space *space = &tracee->process->space;
    return area && space_read(space, area + sizeof(uint64_t), &current, sizeof current) &&
           current && space_read(space, current, &sequence, sizeof sequence) &&
           arch_pc(&tracee->registers) - sequence.start < sequence.length;
}

const char *diversion_obstacle(const struct tracee *tracee)
{
    if (in_restartable_sequence(tracee))
        return "is in a restartable sequence";
    uint64_t dispatch[4] = {0};
    ptrace((enum __ptrace_request)GET_SYSCALL_DISPATCH, tracee->tid, sizeof dispatch, dispatch);
    return dispatch[0] ? "emulates its own system calls" : NULL;
}
