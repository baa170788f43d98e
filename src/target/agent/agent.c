/* The life of one agent thread: meet the attacher, attach, wait, detach, and leave nothing. */
#include "target/agent/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

enum { TICKETS = 64, STACK_SIZE = 8 << 20, MEETING_MS = 2000 };

static struct visit {
    struct ticket ticket;
    _Atomic uint64_t open_inode; /* while ticket.fd is open */
} visits[TICKETS];
static _Atomic uint32_t visit_count, named;

static void close_shared(struct visit *visit)
{
    uint64_t inode = visit->open_inode;
    if (inode)
        close_own(visit->ticket.fd, inode);
    visit->open_inode = 0;
}

/* A forked child starts detached: it has neither our threads nor the shared memory. */
static void forget_parent(void)
{
    for (int i = 0; i < TICKETS; i++)
        close_shared(&visits[i]);
    tools_forget_parent();
}

/* Swaps the anonymous code for an equal copy with a name, by which people and perch find it. */
static void show_in_maps(void)
{
    if (atomic_exchange(&named, 1))
        return;
    long fd = sealed_copy(AGENT_NAME, &agent_header, agent_header.code_end);
    if (fd < 0)
        return;
    uint64_t inode = inode_of((int)fd);
    /* A failed MAP_FIXED could leave a hole where we stand, so map it elsewhere and move it. */
    size_t size = agent_header.data;
    long copy = SYSTEM_CALL(SYS_mmap, NULL, size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd);
    if (copy >= 0 && (inode_of((int)fd) != inode ||
                      SYSTEM_CALL(SYS_mremap, copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
                                  &agent_header) < 0))
        SYSTEM_CALL(SYS_munmap, copy, size);
    close_own((int)fd, inode);
}

static long share_memory(struct visit *visit)
{
    struct ticket *ticket = &visit->ticket;
    long fd = SYSTEM_CALL(SYS_memfd_create, CONTROL_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    long result = fd < 0 ? fd : SYSTEM_CALL(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK);
    if (result < 0)
        return result;
    ticket->fd = (int)fd;
    visit->open_inode = inode_of(ticket->fd);
    result = SYSTEM_CALL(SYS_ftruncate, fd, ticket->size);
    if (result >= 0)
        result = SYSTEM_CALL(SYS_mmap, NULL, ticket->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd);
    if (result >= 0 && inode_of(ticket->fd) != visit->open_inode) {
        SYSTEM_CALL(SYS_munmap, result, ticket->size);
        return -EBADF;
    }
    if (result >= 0) {
        SYSTEM_CALL(SYS_madvise, result, ticket->size, MADV_DONTFORK);
        SYSTEM_CALL(SYS_madvise, result, ticket->size, MADV_DONTDUMP);
    }
    return result;
}

static bool is_wanted(uint32_t owner)
{
    return !(owner & OWNER_DIED) && owner != OWNER_DETACH && owner != OWNER_WATCHING;
}

static void set_phase(struct control *control, enum phase phase)
{
    atomic_store(&control->head.phase, phase);
    control_notify(control);
}

static bool await_request(struct control *control)
{
    await_change(&control->head.phase, PHASE_NEW, MEETING_MS);
    uint32_t phase = PHASE_NEW;
    return !atomic_compare_exchange_strong(&control->head.phase, &phase, PHASE_DONE) &&
           is_wanted(control->head.owner);
}

static void stay_attached(struct control *control, struct agent_host *host)
{
    set_synchronous_signals(SIG_BLOCK);
    set_phase(control, PHASE_ATTACHED);
    /* Even with no tick, look now and then: an attacher may die between writing and waking. */
    bool ticks = host && host->tick;
    uint32_t interval = ticks ? host->tick_ms : MEETING_MS / 2;
    uint64_t next_tick = deadline_in(interval);
    for (uint32_t owner; is_wanted(owner = atomic_load(&control->head.owner));) {
        bool asked = ticks && atomic_exchange(&host->tick_now, 0);
        if (!asked && sleep_on(&control->head.owner, owner, next_tick))
            continue;
        if (ticks)
            host->tick();
        next_tick = deadline_in(interval);
    }
    control->text[0] = '\0';
    set_phase(control, PHASE_DETACHING);
    set_synchronous_signals(SIG_UNBLOCK);
}

static enum outcome judge(struct control *control, int result, enum outcome failure)
{
    control->head.value = result;
    return result ? failure : OUTCOME_SUCCESS;
}

static enum outcome host_tool(struct control *control, size_t *shared_size)
{
    struct tool *tool = tool_find_or_add(control->head.identity);
    if (!tool) {
        append_text(control->text, sizeof control->text, "map memory");
        return judge(control, ENOMEM, OUTCOME_SYSTEM);
    }
    enum outcome outcome = load_tool(tool, control);
    if (outcome != OUTCOME_SUCCESS)
        return outcome;
    if (control->head.kind == REQUEST_LOAD) {
        stay_attached(control, NULL);
        return OUTCOME_SUCCESS;
    }
    if (!is_wanted(control->head.owner))
        return OUTCOME_UNWANTED;
    tool_connect(tool, control, *shared_size);
    outcome = judge(control, tool->attach(&tool->host.public), OUTCOME_ATTACH_FAILED);
    if (outcome == OUTCOME_SUCCESS) {
        stay_attached(control, &tool->host);
        outcome = judge(control, tool->detach ? tool->detach() : 0, OUTCOME_DETACH_FAILED);
    }
    tool_disconnect(tool);
    if (!tool->host.stream)
        *shared_size -= tool->host.stream_size;
    return outcome;
}

static void recover(void *jump)
{
    LIBC->long_jump(jump, 1);
}

/* The attacher traces this thread meanwhile, and sends it to `recover` if the function crashes. */
__attribute__((noinline)) static enum outcome call_function(struct control *volatile control)
{
    jmp_buf jump;
    if (LIBC->set_jump(jump))
        return OUTCOME_FAULT;
    struct request *request = &control->request;
    request->recovery_argument = (uint64_t)jump;
    request->recovery_sp = ((uint64_t)jump - 4096) & ~UINT64_C(15);
    request->recovery_pc = (uint64_t)recover;
    uint64_t a[6], address = request->function;
    for (int i = 0; i < 6; i++)
        a[i] = request->arguments[i] + (request->offset_arguments >> i & 1 ? (uint64_t)control : 0);
    if (request->is_resolver)
        address = ((uint64_t(*)(uint64_t, void *))address)(request->hardware_capabilities, NULL);
    /* Declared as variadic, the call also suits a function such as printf. */
    control->head.value = ((int64_t(*)(uint64_t, ...))address)(a[0], a[1], a[2], a[3], a[4], a[5]);
    request->recovery_pc = 0;
    return OUTCOME_SUCCESS;
}

static enum outcome host_function(struct control *control)
{
    enum outcome outcome = call_function(control);
    if (outcome == OUTCOME_SUCCESS && control->head.kind == REQUEST_ROCM &&
        (int)control->head.value)
        return OUTCOME_ATTACH_FAILED;
    /* Even after a fault, the thread must stay until the attacher has stopped tracing it. */
    control->head.outcome = outcome;
    stay_attached(control, NULL);
    int (*detach)(void) = (int (*)(void))control->request.detach_function;
    if (outcome == OUTCOME_SUCCESS && detach)
        return judge(control, detach(), OUTCOME_DETACH_FAILED);
    return outcome;
}

static void serve(struct visit *visit, struct control *control, size_t size)
{
    bool wanted = await_request(control);
    close_shared(visit);
    enum outcome outcome = OUTCOME_UNWANTED;
    if (wanted) {
        set_synchronous_signals(SIG_UNBLOCK);
        bool is_library = control->head.kind == REQUEST_TOOL || control->head.kind == REQUEST_LOAD;
        outcome = is_library ? host_tool(control, &size) : host_function(control);
    }
    control->head.outcome = outcome;
    set_phase(control, PHASE_DONE);
    await_change(&control->head.owner, OWNER_WATCHING, MEETING_MS);
    SYSTEM_CALL(SYS_munmap, control, size);
}

static void *run_thread(void *argument)
{
    struct visit *visit = argument;
    struct ticket *ticket = &visit->ticket;
    set_synchronous_signals(SIG_BLOCK);
    SYSTEM_CALL(SYS_prctl, PR_SET_NAME, AGENT_NAME);
    gate_install(forget_parent);
    gate_hold_forks();
    show_in_maps();
    long address = share_memory(visit);
    gate_allow_forks();
    if (address < 0) {
        close_shared(visit);
        ticket->failure = (int)-address;
        atomic_store(&ticket->state, TICKET_FAILED);
        return NULL;
    }
    struct control *control = (struct control *)address;
    size_t size = ticket->size;
    ticket->address = (uint64_t)address;
    ticket->tid = control->head.agent_tid = (int)SYSTEM_CALL(SYS_gettid);
    atomic_store(&ticket->state, TICKET_READY);
    serve(visit, control, size);
    return NULL;
}

static int create_thread(struct visit *visit)
{
    pthread_t thread;
    pthread_attr_t attributes;
    LIBC->attr_init(&attributes);
    LIBC->attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    /* glibc takes the program's thread-local variables out of the stack, and they can be huge. */
    size_t taken = LIBC->least_stack ? LIBC->least_stack(&attributes) : 0;
    LIBC->attr_setstacksize(&attributes, STACK_SIZE + taken);
    return LIBC->create(&thread, &attributes, run_thread, visit);
}

/* The only code of the agent that runs on a borrowed thread. */
int64_t agent_start(size_t shared_size)
{
    long result = SYSTEM_CALL(SYS_mprotect, (uint64_t)&agent_header + agent_header.data,
                              agent_header.data_end - agent_header.data, PROT_READ | PROT_WRITE);
    if (result == 0) {
        struct visit *visit = &visits[atomic_fetch_add(&visit_count, 1) % TICKETS];
        visit->ticket.size = shared_size;
        atomic_store(&visit->ticket.state, TICKET_PENDING);
        result = -create_thread(visit);
        if (result == 0)
            return (int64_t)&visit->ticket;
    }
    return result;
}
