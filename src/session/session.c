/* The public session API: checks of state and arguments, and jobs for the tracer's thread. */
#include "process/access.h"
#include "session/picker.h"
#include "session/remote.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

struct perch_session {
    pthread_mutex_t lock;
    struct perch_session_options options;
    struct timeouts timeouts;
    struct target target;
    struct borrow *borrow; /* while stopped */
    uint64_t trampoline;   /* mapped by the first call of each stop */
};

struct request {
    perch_session *session;
    uint64_t what; /* a system call's number, or a function */
    uint64_t arguments[PERCH_MAX_ARGUMENTS];
    uint64_t result;
};

bool perch_is_supported(void)
{
    /* A kernel with PTRACE_SEIZE says that there is no such process; an emulator has no ptrace. */
    return ptrace(PTRACE_SEIZE, -1, 0, 0) == -1 && errno != ENOSYS && errno != EIO;
}

static perch_error *missing_argument(void)
{
    return error_new(PERCH_ERROR_ARGUMENT, "a required argument is NULL");
}

perch_error *perch_session_open(pid_t pid, const struct perch_session_options *options,
                                perch_session **result)
{
    if (!result)
        return missing_argument();
    *result = NULL;
    struct perch_session_options copy;
    perch_error *error = options_copy(&copy, sizeof copy, options);
    if (error)
        return error;
    if (copy.flags & ~(uint32_t)(PERCH_ALLOW_SECCOMP | PERCH_STOP_ANYWHERE))
        return error_new(PERCH_ERROR_ARGUMENT, "a session does not take flags %#x", copy.flags);
    perch_session *session = calloc(1, sizeof *session);
    if (!session)
        return error_no_memory();
    pthread_mutex_init(&session->lock, NULL);
    session->options = copy;
    session->timeouts = timeouts_of(copy.timeout_ms, copy.on_wait, copy.context);
    if (copy.safe_point_timeout_ms)
        session->timeouts.safe_point_ns = copy.safe_point_timeout_ms * MILLISECOND;

    error = target_open(&session->target, pid, &session->timeouts);
    if (!error)
        error = access_check_untraced(&session->target.process);
    struct task_status status;
    if (!error && copy.thread && (!procfs_status(copy.thread, &status) || status.process != pid))
        error = error_new(PERCH_ERROR_ARGUMENT, "process %d has no thread %d", pid, copy.thread);
    if (error)
        return error_first(error, perch_session_close(session));
    *result = session;
    return NULL;
}

/* The session stays stopped only as long as its jobs leave the thread held. */
static perch_error *run_job(perch_session *session, tracer_job *job, void *argument)
{
    perch_error *error = tracer_run(&session->borrow->tracer, job, argument);
    if (!session->borrow->tracer.alive) {
        free(session->borrow);
        session->borrow = NULL;
        session->trampoline = 0;
    }
    return process_explain(&session->target.process, error);
}

static perch_error *stop_job(void *argument)
{
    perch_session *session = argument;
    struct pick pick = {.thread = session->options.thread,
                        .anywhere = session->options.flags & PERCH_STOP_ANYWHERE};
    return pick_thread(session->borrow, &pick);
}

static perch_error *continue_job(void *argument)
{
    perch_session *session = argument;
    perch_error *error = NULL;
    if (session->trampoline)
        error = remote_unmap(session->borrow, session->trampoline, trampoline_size());
    return error_first(error, borrow_give_back(session->borrow, false));
}

static perch_error *check_sandbox(perch_session *session, const struct needed_call *call)
{
    bool allow = session->options.flags & PERCH_ALLOW_SECCOMP;
    return call ? borrow_check_sandbox(session->borrow, allow, call, 1)
                : remote_check_sandbox(session->borrow, allow);
}

static perch_error *syscall_job(void *argument)
{
    struct request *request = argument;
    struct needed_call call = {"this system call", (long)request->what, true, 0x3f, {0}};
    memcpy(call.arguments, request->arguments, sizeof call.arguments);
    perch_error *error = check_sandbox(request->session, &call);
    return error ? error
                 : remote_syscall(request->session->borrow, call.number, call.arguments,
                                  (int64_t *)&request->result);
}

static perch_error *call_job(void *argument)
{
    struct request *request = argument;
    perch_session *session = request->session;
    struct borrow *borrow = session->borrow;
    if (borrow->obstacle)
        return error_new(session->target.libc ? PERCH_ERROR_STATE : PERCH_ERROR_UNSUPPORTED,
                         "the stopped thread cannot call a function: it %s", borrow->obstacle);
    perch_error *error = check_sandbox(session, NULL);
    if (!error && !session->trampoline)
        error = remote_map_code(borrow, trampoline_size(), trampoline_start, trampoline_size(),
                                &session->trampoline);
    if (error)
        return error;
    struct remote_call call = {.trampoline = session->trampoline,
                               .function = request->what,
                               .errno_function =
                                   target_libc_symbol(&session->target, "__errno_location"),
                               .what = "a function in the target to return"};
    memcpy(call.arguments, request->arguments, sizeof call.arguments);
    error = remote_call(borrow, &call);
    request->result = call.result;
    return error;
}

enum needed_state { ANY_STATE, RUNNING, STOPPED };

/* Takes the lock, unless it fails. */
static perch_error *enter(perch_session *session, enum needed_state state)
{
    if (!session)
        return missing_argument();
    pthread_mutex_lock(&session->lock);
    perch_error *error = process_check(&session->target.process);
    if (error && session->borrow)
        error_discard(run_job(session, continue_job, session));
    if (!error && state == RUNNING && session->borrow)
        error = error_new(PERCH_ERROR_STATE, "the session is stopped already");
    if (!error && state == STOPPED && !session->borrow)
        error =
            error_new(PERCH_ERROR_STATE, "the session is running; call perch_session_stop first");
    if (error)
        pthread_mutex_unlock(&session->lock);
    return error;
}

static perch_error *leave(perch_session *session, perch_error *error)
{
    pthread_mutex_unlock(&session->lock);
    return error;
}

perch_error *perch_session_close(perch_session *session)
{
    if (!session)
        return NULL;
    perch_error *error = session->borrow ? run_job(session, continue_job, session) : NULL;
    target_close(&session->target);
    pthread_mutex_destroy(&session->lock);
    free(session);
    return error;
}

perch_error *perch_session_stop(perch_session *session)
{
    perch_error *error = enter(session, RUNNING);
    if (error)
        return error;
    error = target_refresh(&session->target, &session->timeouts);
    if (!error && !(session->borrow = borrow_new(&session->target, &session->timeouts)))
        error = error_no_memory();
    return leave(session, error ? error : run_job(session, stop_job, session));
}

perch_error *perch_session_continue(perch_session *session)
{
    perch_error *error = enter(session, STOPPED);
    return error ? error : leave(session, run_job(session, continue_job, session));
}

pid_t perch_session_thread(perch_session *session)
{
    if (!error_discard(enter(session, STOPPED)))
        return 0;
    pid_t tid = borrow_tracee(session->borrow)->tid;
    pthread_mutex_unlock(&session->lock);
    return tid;
}

perch_error *perch_session_read(perch_session *session, uint64_t address, void *buffer,
                                size_t length)
{
    perch_error *error = buffer || !length ? enter(session, ANY_STATE) : missing_argument();
    if (error)
        return error;
    const struct process *process = &session->target.process;
    error = process_read(process, address, buffer, length);
    /* An exec during the read would have supplied another program's bytes. */
    return leave(session, error ? error : process_check(process));
}

/* Reading first proves that the whole range is mapped, and lets a failed write be undone. */
static perch_error *exchange(perch_session *session, uint64_t address, const void *new, void *old,
                             size_t length)
{
    AUTO_FREE void *before = malloc(length ? length : 1);
    if (!before)
        return error_no_memory();
    perch_error *error = new || !length ? enter(session, ANY_STATE) : missing_argument();
    if (error)
        return error;
    const struct process *process = &session->target.process;
    error = process_read(process, address, before, length);
    if (!error && (error = process_write(process, address, new, length)))
        error_discard(process_write(process, address, before, length));
    if (!error && old)
        memcpy(old, before, length);
    return leave(session, error);
}

perch_error *perch_session_write(perch_session *session, uint64_t address, const void *buffer,
                                 size_t length)
{
    return exchange(session, address, buffer, NULL, length);
}

perch_error *perch_session_swap(perch_session *session, uint64_t address, void *buffer,
                                size_t length)
{
    return exchange(session, address, buffer, buffer, length);
}

static perch_error *resolve(perch_session *session, const char *name, uint64_t *address)
{
    perch_error *error = target_refresh(&session->target, &session->timeouts);
    struct symbol symbol;
    if (!error)
        error = modules_resolve(&session->target.modules, name, &symbol);
    if (error)
        return error;
    *address = symbol.address;
    if (symbol.type != STT_GNU_IFUNC)
        return NULL;
    if (!session->borrow)
        return error_new(PERCH_ERROR_STATE,
                         "%s is an IFUNC, whose resolver must run in the target; call "
                         "perch_session_stop first",
                         name);
    struct request request = {session, symbol.address, {getauxval(AT_HWCAP)}, 0};
    error = run_job(session, call_job, &request);
    *address = request.result;
    return error;
}

perch_error *perch_session_resolve(perch_session *session, const char *name, uint64_t *address)
{
    if (!name || !address)
        return missing_argument();
    perch_error *error = enter(session, ANY_STATE);
    return error ? error : leave(session, resolve(session, name, address));
}

static perch_error *submit(perch_session *session, tracer_job *job, uint64_t what,
                           const uint64_t *arguments, size_t count, uint64_t *result)
{
    if (count > PERCH_MAX_ARGUMENTS)
        return error_new(PERCH_ERROR_ARGUMENT, "%zu arguments are too many; the limit is %d", count,
                         PERCH_MAX_ARGUMENTS);
    if (count && !arguments)
        return missing_argument();
    perch_error *error = enter(session, STOPPED);
    if (error)
        return error;
    struct request request = {.session = session, .what = what};
    for (size_t i = 0; i < count; i++)
        request.arguments[i] = arguments[i];
    error = run_job(session, job, &request);
    if (!error && result)
        *result = request.result;
    return leave(session, error);
}

perch_error *perch_session_syscall(perch_session *session, long number, const uint64_t *arguments,
                                   size_t count, int64_t *result)
{
    return submit(session, syscall_job, (uint64_t)number, arguments, count, (uint64_t *)result);
}

perch_error *perch_session_call(perch_session *session, uint64_t function,
                                const uint64_t *arguments, size_t count, uint64_t *result)
{
    return submit(session, call_job, function, arguments, count, result);
}

perch_error *perch_session_map(perch_session *session, size_t length, int protection,
                               uint64_t *address)
{
    uint64_t arguments[] = {0, length, (uint64_t)protection, MAP_PRIVATE | MAP_ANONYMOUS,
                            UINT64_MAX};
    int64_t result = 0;
    if (!address)
        return missing_argument();
    perch_error *error =
        perch_session_syscall(session, SYS_mmap, arguments, COUNT_OF(arguments), &result);
    if (!error && result < 0)
        return error_system((int)-result, "the target cannot map %zu bytes", length);
    *address = (uint64_t)result;
    return error;
}

perch_error *perch_session_unmap(perch_session *session, uint64_t address, size_t length)
{
    int64_t result = 0;
    perch_error *error =
        perch_session_syscall(session, SYS_munmap, (uint64_t[]){address, length}, 2, &result);
    if (!error && result < 0)
        return error_system((int)-result, "the target cannot unmap %#" PRIx64, address);
    return error;
}
