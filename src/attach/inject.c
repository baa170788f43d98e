#include "attach/inject.h"

#include "attach/agent_calls.h"
#include "base/log.h"
#include "session/cloned_thread.h"
#include "session/picker.h"
#include "session/remote.h"
#include "wire/libc_marks.h"

/* The rest of the image follows the header. */
extern const struct agent_header agent_image;

struct job {
    struct borrow *borrow;
    struct injection *injection;
    unsigned char *code; /* the image, with this target's libc filled in */
    uint64_t agent;      /* where the target has it already, or 0 */
    uint64_t ticket;
    bool touched;
};

static void *own(const struct target *target, const char *name)
{
    return (void *)target_libc_symbol(target, name);
}

/*
 * Finds the function that any library of the program would call. A sanitizer replaces
 * pthread_create, and must learn of our thread through it.
 */
static void *bound(const struct target *target, const char *name)
{
    struct symbol symbol;
    return modules_find(&target->modules, name, &symbol) ? (void *)symbol.address : NULL;
}

static const struct link_map *link_of(const struct module *module)
{
    return module ? (const struct link_map *)module->link : NULL;
}

static perch_error *resolve_libc(const struct target *target, struct agent_libc *libc)
{
    struct symbol creator;
    if (modules_find(&target->modules, "pthread_create", &creator) && creator.type == STT_GNU_IFUNC)
        return error_new(PERCH_ERROR_UNSUPPORTED,
                         "process %d wraps pthread_create with an indirect function, which perch "
                         "cannot call; use `perch stacks` or `perch wall`, which start no thread",
                         target->process.pid);
    bool glibc = target->libc_kind == LIBC_GLIBC;
    const struct module *loader =
        modules_find(&target->modules, GLIBC_LOADER_MARK, &(struct symbol){0});
    *libc = (struct agent_libc){
        .parts = {link_of(target->libc), link_of(target->threads), link_of(loader)},
        .syscall = own(target, "syscall"),
        .errno_location = own(target, "__errno_location"),
        .attr_init = own(target, "pthread_attr_init"),
        .attr_setstacksize = own(target, "pthread_attr_setstacksize"),
        .attr_setdetachstate = own(target, "pthread_attr_setdetachstate"),
        .least_stack = own(target, "__pthread_get_minstack"),
        .create = bound(target, "pthread_create"),
        .atfork = own(target, glibc ? "__register_atfork" : "pthread_atfork"),
        .set_jump = own(target, "_setjmp"),
        .long_jump = own(target, "_longjmp"),
        .dlerror = own(target, "dlerror"),
    };
    libc->dlopen = own(target, libc->dlerror ? "dlopen" : "__libc_dlopen_mode");
    libc->dlsym = own(target, libc->dlerror ? "dlsym" : "__libc_dlsym");
    if (libc->syscall && libc->errno_location && libc->attr_init && libc->attr_setstacksize &&
        libc->attr_setdetachstate && libc->create && libc->atfork && libc->set_jump &&
        libc->long_jump && libc->dlopen && libc->dlsym)
        return NULL;
    return error_new(PERCH_ERROR_UNSUPPORTED,
                     "the libc of process %d lacks functions that perch needs",
                     target->process.pid);
}

/* A program that has never started a thread would fault this code in during its pause. */
static void page_in_thread_creation(const struct target *target)
{
    static const char *const names[] = {
        "pthread_create", "pthread_attr_init", "calloc",    "mmap",
        "clone",          "syscall",           "sigaction", "_dl_allocate_tls"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        space_read(&target->process.space, (uint64_t)bound(target, names[i]), &(char){0}, 1);
}

static uint64_t find_agent(const struct target *target, const unsigned char *code)
{
    AUTO_FREE unsigned char *theirs = malloc(agent_image.code_end);
    for (size_t i = 0; theirs && i < target->maps.count; i++) {
        const struct mapping *mapping = &target->maps.items[i];
        if (mapping->executable && strcmp(mapping->path, "/memfd:" AGENT_NAME) == 0 &&
            space_read(&target->process.space, mapping->range.start, theirs,
                       agent_image.code_end) &&
            memcmp(theirs, code, agent_image.code_end) == 0)
            return mapping->range.start;
    }
    return 0;
}

static perch_error *vet_sandbox(struct borrow *borrow, void *context)
{
    const struct injection *injection = context;
    const struct sandbox *sandbox = &borrow->sandbox;
    perch_error *error = remote_check_sandbox(borrow, injection->allow_seccomp);
    if (error || !sandbox->count)
        return error;
    error = agent_calls_check(sandbox, borrow->target->libc_kind,
                              tracee_rseq_area(borrow_tracee(borrow)));
    return error ? error
                 : sandbox_check(sandbox, injection->extra_calls, injection->extra_call_count);
}

/*
 * A process may inherit a mask with libc's two signals in it. libc unblocks them only when it
 * starts the first thread, and if that is ours, the program's setuid would later wait for ever.
 */
static void keep_libcs_signals_open(struct borrow *borrow)
{
    uint64_t both = libc_signal(borrow->target) | libc_signal(borrow->target) >> 1;
    struct task_stat stat;
    if (borrow->saved.signal_mask & both && procfs_stat(borrow->target->process.pid, &stat) &&
        stat.thread_count == 1)
        borrow->saved.signal_mask &= ~both;
}

static perch_error *start_thread(struct job *job)
{
    struct borrow *borrow = job->borrow;
    uint64_t agent = job->agent;
    perch_error *error = NULL;
    job->touched = true;
    keep_libcs_signals_open(borrow);
    if (!agent)
        error =
            remote_map_code(borrow, agent_image.data_end, job->code, agent_image.code_end, &agent);
    if (error)
        return error;
    struct remote_call call = {
        .trampoline = agent + agent_image.trampoline,
        .function = agent + agent_image.start,
        .errno_function = (uint64_t)((struct agent_header *)job->code)->libc.errno_location,
        .arguments = {job->injection->shared_size},
        .what = "the target to start a thread",
        .starts_thread = true};
    error = remote_call(borrow, &call);
    job->injection->agent_tid = call.new_thread;
    job->ticket = call.result;
    if (!error && (int64_t)call.result < 0)
        error = error_system((int)(0 - call.result),
                             "process %d cannot start a thread; check its limits on processes "
                             "(ulimit -u, pids.max) and on memory",
                             borrow->target->process.pid);
    if (error && !job->agent && !call.new_thread && borrow_tracee(borrow)->state != TRACEE_FREE)
        error_discard(remote_unmap(borrow, agent, agent_image.data_end));
    return error;
}

/*
 * The kernel releases the agent's thread when the tracer thread exits. The tracer stays while it
 * holds a command that has not begun, so release the agent by hand.
 */
static void release_agent_thread(const struct job *job)
{
    struct wait wait = wait_begin(job->borrow->timeouts, SECOND, "the agent's thread");
    while (!cloned_thread_release(job->injection->agent_tid) && job->injection->held &&
           error_discard(wait_nap(&wait)))
        continue;
}

static perch_error *run_job(void *argument)
{
    struct job *job = argument;
    struct injection *injection = job->injection;
    struct pick pick = {.vet = vet_sandbox, .context = injection};
    perch_error *error =
        injection->held ? vet_sandbox(job->borrow, injection) : pick_thread(job->borrow, &pick);
    if (!error && !injection->dry_run)
        error = start_thread(job);
    if (!injection->held)
        error = error_first(error, borrow_give_back(job->borrow, false));
    release_agent_thread(job);
    return error;
}

static perch_error *await_ticket(const struct process *process, const struct timeouts *timeouts,
                                 uint64_t address, struct injection *injection)
{
    struct ticket *ticket = &injection->ticket;
    struct wait wait = wait_begin(timeouts, timeouts->step_ns, "the agent's thread to start");
    perch_error *error;
    while (!(error = process_read(process, address, ticket, sizeof *ticket)) &&
           ticket->state == TICKET_PENDING && !(error = wait_nap(&wait)))
        continue;
    /*
     * One read may copy the ticket's fields in any order, so they count only if they were read
     * after its state.
     */
    if (error || (error = process_read(process, address, ticket, sizeof *ticket)))
        return error;
    if (ticket->state != TICKET_READY)
        return error_system(ticket->failure,
                            "process %d cannot make the memory that it shares with perch; check "
                            "its limits on descriptors, file size and memory (ulimit -n, -f, -v)",
                            process->pid);
    /* The first thread that the call started need not be ours: ThreadSanitizer starts its own. */
    struct task_status first;
    if (!injection->agent_tid || !procfs_status(injection->agent_tid, &first) ||
        first.inner_id != ticket->tid)
        injection->agent_tid = procfs_thread_by_inner_id(process->pid, ticket->tid);
    return NULL;
}

perch_error *inject_agent(struct target *target, const struct timeouts *timeouts,
                          struct injection *injection)
{
    AUTO_FREE unsigned char *code = malloc(agent_image.code_end);
    AUTO_FREE struct borrow *fresh = injection->held ? NULL : borrow_new(target, timeouts);
    struct job job = {
        .borrow = fresh ? fresh : injection->held, .injection = injection, .code = code};
    if (!code || !job.borrow)
        return error_no_memory();
    memcpy(code, &agent_image, agent_image.code_end);
    perch_error *error = resolve_libc(target, &((struct agent_header *)code)->libc);
    if (!error)
        error = target_await_libc(target, timeouts);
    if (!error) {
        job.agent = find_agent(target, code);
        if (!job.agent)
            page_in_thread_creation(target);
        error = tracer_run(&job.borrow->tracer, run_job, &job);
    }
    injection->pause_ns = job.borrow->longest_pause;
    if (error || injection->dry_run)
        return job.touched ? error : error_as_refusal(error);
    log_line(PERCH_LOG_DEBUG, "process %d: borrowed thread %d for %.0f us; %s agent",
             target->process.pid, borrow_tracee(job.borrow)->tid, (double)injection->pause_ns / 1e3,
             job.agent ? "reused the" : "mapped an");
    return await_ticket(&target->process, timeouts, job.ticket, injection);
}
