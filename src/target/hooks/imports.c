#include "target/hooks/imports.h"

#include "target/common/stream_use.h"
#include "target/hooks/loader_calls.h"
#include "target/hooks/loader_lock.h"
#include "target/hooks/memory_calls.h"
#include "target/hooks/scope_epoch.h"
#include "target/hooks/visit.h"

enum { TICK_MS = 20, LEAST_NS_BETWEEN_LOOKS_AT_SLOTS = 90000000 };

static const struct import_client *client;
static struct hooking_tool self;
static bool has_hooks;
static uint32_t unconfirmed; /* modules that the last tick hooked, for which no dlsym had waited */

static void *behind_idle_hook(void *value)
{
    struct stream_use use = stream_begin_use();
    if (use.stream)
        stream_end_use(use);
    return use.stream || self.active ? NULL : client->original_of(value);
}

static bool is_hookable(const struct library *library)
{
    return !library->is_perch_tool && library->start != libraries.vdso &&
           (!library_is_loader(library) || !loader_is_glibc());
}

/* Once calls go through thunks, a function must not be hooked before its jump to the loader is. */
static void add_loader_stubs_to_new_modules(void)
{
    for (size_t i = 0; client->needs_loader_stubs && stream_is_published() && i < libraries.count;
         i++)
        if (!libraries.items[i].visited && is_hookable(&libraries.items[i]))
            libraries_hold(visit_for_loader_stubs, &libraries.items[i]);
}

/* A dlsym that follows soon shows that the program had not yet used what a tick found. */
static void count_late_modules(uint32_t found, bool follows_lookup)
{
    struct stream_head *head = stream_unshared->published;
    if (head && head->open && !follows_lookup)
        head->hooked_late += unconfirmed;
    unconfirmed = head && !follows_lookup ? found : 0;
}

/* The loader's lock is let go after each module, so that the program never waits long for it. */
static bool refresh(bool look_at_slots)
{
    uint32_t requests = loader_requests(), found = 0;
    bool follows_lookup = atomic_exchange(&loader_has_lookup, false);
    uint64_t epoch = scope_epoch(), loads = libraries.loads, unloads = libraries.unloads;
    bool listed = libraries_update(look_at_slots);
    add_loader_stubs_to_new_modules();
    for (size_t i = 0; i < libraries.count; i++) {
        struct library *library = &libraries.items[i];
        if (is_hookable(library) && (!library->visited || library->changed)) {
            found += !library->visited;
            libraries_hold(visit_library, library);
        } else if (library->has_guesses && epoch != scope_epoch_checked) {
            libraries_hold(visit_if_scope_has_changed, library);
        }
        library->changed = false;
    }
    scope_epoch_checked = epoch;
    if (client->after_refresh)
        client->after_refresh();
    /* One may have come and gone since the last tick. */
    found += !found && loads != libraries.loads && unloads != libraries.unloads;
    bool was_too_slow = atomic_exchange(&loader_lookup_gave_up, false);
    /* That lookup may have begun during this refresh, and must not vouch for the next. */
    if (was_too_slow)
        loader_has_lookup = false;
    count_late_modules(found, follows_lookup && !was_too_slow);
    loader_answer(requests);
    return listed;
}

/* It goes by the clock, since each dlsym that waits brings a tick forward. */
static void tick(void)
{
    static uint64_t looked_at;
    uint64_t now = system_unix_time();
    bool is_due = now - looked_at >= LEAST_NS_BETWEEN_LOOKS_AT_SLOTS;
    if (is_due)
        looked_at = now;
    refresh(is_due);
}

static void before_loader_call(const struct loader_call *call)
{
    if (!call_is_to_loader(call->kind)) {
        memory_call_make_room(call);
        return;
    }
    if (client->before_loader_call)
        client->before_loader_call(call);
    if (call->kind != CALL_LOOKUP && !stream_has_agent())
        stream_raise_flag(offsetof(struct stream_head, hooked_late));
    loader_await_hooks(call);
}

static void prepare_client(void *problem)
{
    loader_lock_find_owners();
    scope_epoch_find();
    *(const char **)problem = client->prepare();
}

void imports_start_afresh(void)
{
    libraries_open();
    imports_unhook();
}

const char *imports_hook(const struct import_client *new_client)
{
    static const char no_memory[] = "the target is out of memory";
    has_hooks = true;
    visits_open(new_client, &self);
    client = new_client;
    self.layout = HOOKING_TOOL_LAYOUT;
    self.behind_loader_stub = loader_behind_stub;
    self.behind_idle_hook = behind_idle_hook;
    self.claims = client->needs_every_call ? client->wants_name : NULL;
    self.needs_loader_stubs = client->needs_loader_stubs;
    self.before_loader_call = before_loader_call;
    if (!registry_join(&self))
        return "too many builds of perch's tools have been in this process; use an earlier one";
    const char *problem = no_memory;
    if (libraries_update(false))
        libraries_hold(prepare_client, &problem);
    if (problem)
        return problem;
    self.has_patches = false;
    self.active = true;
    /* There is no guess yet, and a first call during the attach has nobody to wait for. */
    scope_epoch_checked = scope_epoch();
    unconfirmed = 0;
    tool_host->tick = tick;
    tool_host->tick_ms = TICK_MS;
    bool listed = refresh(false);
    self.has_patches = tool_host->public.option(&tool_host->public, "areas");
    return listed ? NULL : no_memory;
}

void imports_unhook(void)
{
    if (!has_hooks)
        return;
    self.active = false;
    libraries_update(false);
    for (size_t i = 0; i < libraries.count; i++)
        if (is_hookable(&libraries.items[i]))
            libraries_hold(visit_to_restore, &libraries.items[i]);
    visits_close();
    libraries_close();
    has_hooks = false;
}

void imports_forget_parent(void)
{
    self.active = false;
    visits_forget_parent();
}
