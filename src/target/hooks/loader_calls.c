#include "target/hooks/loader_calls.h"

#include "target/common/stream_use.h"
#include "target/hooks/loader_lock.h"
#include "wire/sizes.h"

#include <linux/futex.h>

/* A thread that holds up the agent's may in turn be waiting for the caller. */
enum { LONGEST_BLOCKED_MS = 50, LONGEST_WAIT_MS = 2000, LOOKUP_BITS = 10 };

extern __attribute__((visibility("hidden"))) char loader_stubs[];

_Atomic uint32_t loader_opens;
_Atomic bool loader_has_lookup, loader_lookup_gave_up;

/* A stub belongs for good to one function. There are several where the program wraps the loader. */
static struct {
    void *target;
    enum call_kind kind;
} stubs[LOADER_STUBS];

static _Atomic uint32_t requests, answered;

/* A fingerprint of each recent lookup that was waited for: its thread, handle and count of opens.
 */
static _Atomic uint64_t served[1 << LOOKUP_BITS];

static const void *functions[4];

void loader_calls_open(void)
{
    static const char names[COUNT_OF(functions)][8] = {"dlopen", "dlmopen", "dlsym", "dlvsym"};
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        functions[i] = tool_host->find_in_libc(names[i]);
}

bool loader_has_function(const void *address)
{
    for (size_t i = 0; address && i < COUNT_OF(functions); i++)
        if (address == functions[i])
            return true;
    return false;
}

enum call_kind loader_call_kind(const char *name)
{
    static const struct {
        char name[12];
        enum call_kind kind;
    } calls[] = {{"dlopen", CALL_OPEN},
                 {"dlmopen", CALL_OPEN_IN_NAMESPACE},
                 {"dlsym", CALL_LOOKUP},
                 {"dlvsym", CALL_LOOKUP},
                 {"setrlimit", CALL_SET_LIMIT},
                 {"setrlimit64", CALL_SET_LIMIT},
                 {"prlimit", CALL_SET_PROCESS_LIMIT},
                 {"prlimit64", CALL_SET_PROCESS_LIMIT},
                 {"mlockall", CALL_LOCK_MEMORY}};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (*name == *calls[i].name && strcmp(name, calls[i].name) == 0)
            return calls[i].kind;
    return CALL_UNWATCHED;
}

void *loader_stub_for(enum call_kind kind, void *target)
{
    for (size_t i = 0; i < LOADER_STUBS; i++) {
        if (!stubs[i].target) {
            stubs[i].kind = kind;
            stubs[i].target = target;
        }
        if (stubs[i].target == target && stubs[i].kind == kind)
            return loader_stubs + i * LOADER_STUB_SIZE;
    }
    return NULL;
}

void *loader_behind_stub(const void *value)
{
    size_t stub = ((uintptr_t)value - (uintptr_t)loader_stubs) / LOADER_STUB_SIZE;
    return stub < LOADER_STUBS ? stubs[stub].target : NULL;
}

/* The agent may miss a wake-up that comes just before it sleeps, so each round sends another. */
static bool await_answer(void)
{
    if (!system_may_use_futex)
        return false;
    uint32_t request = atomic_fetch_add(&requests, 1) + 1;
    tool_host->tick_now = 1;
    for (int waited = 0, blocked = 0;
         waited < LONGEST_WAIT_MS && blocked < LONGEST_BLOCKED_MS && stream_has_agent(); waited++) {
        uint32_t answer = answered;
        if ((int32_t)(answer - request) >= 0)
            return true;
        SYSTEM_CALL(SYS_futex, tool_host->agent_futex, FUTEX_WAKE, INT32_MAX);
        system_nap_on(&answered, answer);
        blocked = *tool_host->forks || loader_lock_holder() == HELD_BY_ANOTHER ? blocked + 1 : 0;
    }
    return false;
}

/* Another thread's dlopen can take seconds, and a program makes thousands of first calls. */
void loader_await_refresh(void)
{
    if (stream_has_agent() && loader_lock_holder() == HELD_BY_NOBODY)
        await_answer();
}

/* In a constructor or a callback of the loader's, the agent's thread could do nothing. */
void loader_await_hooks(const struct loader_call *call)
{
    if (stream_has_agent())
        loader_opens += call->kind != CALL_LOOKUP;
    if (call->kind != CALL_LOOKUP || !stream_has_agent() || loader_lock_holder() == HELD_BY_CALLER)
        return;
    uint64_t caller = spread_bits(machine_thread_pointer(), 64) ^ call->arguments[0];
    uint64_t fingerprint = caller + loader_opens;
    _Atomic uint64_t *latest = &served[spread_bits(caller, LOOKUP_BITS)];
    if (*latest != fingerprint) {
        loader_has_lookup = true;
        if (!await_answer())
            loader_lookup_gave_up = true;
        *latest = fingerprint;
    }
}

uint32_t loader_requests(void)
{
    return requests;
}

void loader_answer(uint32_t latest)
{
    if (atomic_exchange(&answered, latest) != latest)
        system_wake(&answered);
}

void *loader_call_enter(uint32_t stub, const uintptr_t arguments[4], uintptr_t *return_address,
                        uint64_t place)
{
    struct loader_call call = {stubs[stub].kind, arguments, return_address, place};
    const struct hooking_tool *tool;
    for (size_t cursor = 0; (tool = registry_next(&cursor));)
        tool->before_loader_call(&call);
    return stubs[stub].target;
}
