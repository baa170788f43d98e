#include "target/hooks/loader_calls.h"

#include "target/common/stream_use.h"
#include "target/hooks/library.h"
#include "wire/sizes.h"

#include <linux/futex.h>

/* The agent's thread may be waiting for a lock that the caller holds, as in a constructor. */
enum { LONGEST_BLOCKED_MS = 10, LONGEST_WAIT_MS = 2000, LOOKUP_BITS = 10 };

extern __attribute__((visibility("hidden"))) char loader_stubs[];

_Atomic uint32_t loader_opens;

/* A stub belongs for good to one function. There are several where the program wraps the loader. */
static struct {
    void *target;
    bool is_lookup;
} stubs[LOADER_STUBS];

static _Atomic uint32_t requests, answered;
static _Atomic bool given_up; /* until the agent's next answer */

/* A fingerprint of each recent lookup that was waited for: its thread, handle and count of opens.
 */
static _Atomic uint64_t served[1 << LOOKUP_BITS];

static bool is_lookup(const char *name)
{
    return strcmp(name, "dlsym") == 0 || strcmp(name, "dlvsym") == 0;
}

bool loader_is_call(const char *name)
{
    return name[0] == 'd' &&
           (is_lookup(name) || strcmp(name, "dlopen") == 0 || strcmp(name, "dlmopen") == 0);
}

void *loader_stub_for(const char *name, void *target)
{
    for (size_t i = 0; i < LOADER_STUBS; i++) {
        if (!stubs[i].target) {
            stubs[i].is_lookup = is_lookup(name);
            stubs[i].target = target;
        }
        if (stubs[i].target == target)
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
    uint32_t request = atomic_fetch_add(&requests, 1) + 1;
    tool_host->tick_now = 1;
    for (int waited = 0, blocked = 0; !given_up && stream_is_published(); waited++) {
        uint32_t answer = answered;
        if ((int32_t)(answer - request) >= 0)
            return true;
        SYSTEM_CALL(SYS_futex, tool_host->agent_futex, FUTEX_WAKE, INT32_MAX);
        system_nap_on(&answered, answer);
        blocked = libraries.blocked ? blocked + 1 : 0;
        if (blocked > LONGEST_BLOCKED_MS || waited > LONGEST_WAIT_MS)
            given_up = true;
    }
    return false;
}

void loader_await_hooks(const struct loader_call *call)
{
    if (!stream_is_published())
        return;
    if (!call->is_lookup) {
        loader_opens++;
        return;
    }
    uint64_t caller = spread_bits(machine_thread_pointer(), 64) ^ (uintptr_t)call->handle;
    uint64_t fingerprint = caller + loader_opens;
    _Atomic uint64_t *latest = &served[spread_bits(caller, LOOKUP_BITS)];
    if (*latest != fingerprint && await_answer())
        *latest = fingerprint;
}

uint32_t loader_requests(void)
{
    return requests;
}

void loader_answer(uint32_t latest)
{
    given_up = false;
    if (atomic_exchange(&answered, latest) != latest)
        system_wake(&answered);
}

void *loader_call_enter(uint32_t stub, const void *handle, uintptr_t *return_address,
                        uint64_t place)
{
    struct loader_call call = {stubs[stub].is_lookup, handle, return_address, place};
    const struct hooking_tool *tool;
    for (size_t cursor = 0; (tool = registry_next(&cursor));)
        tool->before_loader_call(&call);
    return stubs[stub].target;
}
