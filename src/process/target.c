#include "process/target.h"

#include "process/environment.h"
#include "process/procfs.h"
#include "wire/libc_marks.h"

/* An attach looks up dozens of libc's symbols, and each would take seven system calls. */
static void copy_libc_symbols(struct target *target)
{
    struct image *image = &target->modules.items[target->libc - target->modules.items].image;
    space_copy_take(&target->libc_symbols, image->space, image_symbol_tables(image));
    image->space = &target->libc_symbols.space;
}

static void identify_libc(struct target *target)
{
    struct symbol symbol;
    const struct modules *modules = &target->modules;
    target->libc_kind = LIBC_GLIBC;
    target->libc = modules_glibc(modules);
    if (!target->libc) {
        target->libc = modules_find(modules, MUSL_LOADER_MARK, &symbol);
        target->libc_kind = target->libc ? LIBC_MUSL : LIBC_NONE;
    }
    if (target->libc)
        copy_libc_symbols(target);
    target->threads = target->libc;
    if (target->libc && !image_find(&target->libc->image, "pthread_create", NULL, &symbol))
        target->threads = modules_named(modules, "libpthread");
}

void target_forget(struct target *target)
{
    modules_free(&target->modules);
    maps_free(&target->maps);
    space_copy_free(&target->libc_symbols);
    target->libc = target->threads = NULL;
}

static perch_error *read_once(struct target *target)
{
    target_forget(target);
    struct process *process = &target->process;
    perch_error *error = maps_read(&target->maps, process->pid);
    if (!error)
        error = modules_read(&target->modules, &process->space, &target->maps, &process->auxiliary);
    if (!error)
        identify_libc(target);
    return error_first(process_check(process), error);
}

perch_error *target_refresh(struct target *target, const struct timeouts *timeouts)
{
    struct wait wait = wait_begin(timeouts, timeouts->safe_point_ns, "the program's loader");
    for (int attempt = 0;; attempt++) {
        perch_error *error = read_once(target);
        /* A program may load libraries without rest. Those that it started with do not change. */
        if (error || target->modules.settled || (target->threads && attempt >= 3))
            return error;
        error = wait_nap(&wait);
        /* A session can still use memory and system calls. */
        if (perch_error_code(error) == PERCH_ERROR_TIMEOUT) {
            perch_error_free(error);
            return NULL;
        }
        if (error)
            return error;
    }
}

perch_error *target_open(struct target *target, pid_t pid, const struct timeouts *timeouts)
{
    *target = (struct target){0};
    perch_error *error = process_open(&target->process, pid);
    return error ? error : target_refresh(target, timeouts);
}

void target_close(struct target *target)
{
    target_forget(target);
    process_close(&target->process);
}

uint64_t target_libc_symbol(const struct target *target, const char *name)
{
    struct symbol symbol;
    if (target->threads && target->threads != target->libc &&
        image_find(&target->threads->image, name, NULL, &symbol))
        return symbol.address;
    if (target->libc && image_find(&target->libc->image, name, NULL, &symbol))
        return symbol.address;
    return 0;
}

/* ThreadSanitizer ends the child of a threaded process when it starts its first thread. */
static bool would_die_of_thread(const struct target *target)
{
    pid_t pid = target->process.pid;
    struct symbol symbol;
    struct task_stat stat;
    if (!modules_find(&target->modules, "__tsan_init", &symbol) || !procfs_stat(pid, &stat) ||
        !stat.forked_without_exec || stat.thread_count > 1)
        return false;
    struct environment environment = environment_read(pid);
    bool is_spared =
        strstr(environment_get(&environment, "TSAN_OPTIONS") ?: "", "die_after_fork=0");
    free(environment.block);
    return !is_spared;
}

perch_error *target_check_runtime(const struct target *target)
{
    pid_t pid = target->process.pid;
    if (target->modules.is_static)
        return error_new(PERCH_ERROR_UNSUPPORTED,
                         "process %d is a static program, which cannot load a library; link it "
                         "dynamically, or use `perch cpu`, which loads nothing",
                         pid);
    if (!target->libc)
        return error_new(PERCH_ERROR_UNSUPPORTED,
                         "process %d has no libc that perch knows; it needs glibc or musl", pid);
    if (target->libc_kind == LIBC_GLIBC && !target_libc_symbol(target, "fcntl64"))
        return error_new(PERCH_ERROR_UNSUPPORTED,
                         "process %d uses a glibc before 2.28; perch needs that or a later one",
                         pid);
    if (!target->threads)
        return error_new(PERCH_ERROR_UNSUPPORTED,
                         "process %d uses a glibc before 2.34 without libpthread, so it cannot "
                         "start a thread; link it with -pthread, or start it with "
                         "LD_PRELOAD=libpthread.so.0",
                         pid);
    if (would_die_of_thread(target))
        return error_new(PERCH_ERROR_UNSUPPORTED,
                         "process %d is a forked child under ThreadSanitizer, which may end it for "
                         "starting a thread; start the program with TSAN_OPTIONS=die_after_fork=0",
                         pid);
    return NULL;
}

/* A constructor points this variable, of which the program may have a copy, at the program's name.
 */
static bool is_libc_ready(const struct target *target)
{
    struct symbol symbol;
    uint64_t name = 0;
    return target->libc_kind != LIBC_GLIBC ||
           !modules_find(&target->modules, "__progname_full", &symbol) ||
           !space_read(&target->process.space, symbol.address, &name, sizeof name) ||
           !range_has(target->libc->image.extent, name);
}

perch_error *target_await_libc(const struct target *target, const struct timeouts *timeouts)
{
    struct wait wait = wait_begin(timeouts, timeouts->safe_point_ns, "the program's start");
    perch_error *error = NULL;
    while (!error && !is_libc_ready(target))
        error = wait_nap(&wait);
    if (perch_error_code(error) != PERCH_ERROR_TIMEOUT)
        return error;
    perch_error_free(error);
    return error_new(
        PERCH_ERROR_NO_SAFE_POINT,
        "process %d is still starting, and has not set up its C library; try again, or "
        "see what it waits for with `perch stacks`",
        target->process.pid);
}
