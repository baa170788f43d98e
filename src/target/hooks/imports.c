#include "target/hooks/imports.h"

#include "target/common/stream_use.h"
#include "target/hooks/address_loads.h"
#include "target/hooks/binding.h"
#include "target/hooks/loader_calls.h"
#include "target/hooks/loader_lock.h"
#include "target/hooks/slot_writer.h"
#include "target/hooks/word_map.h"

enum { TICK_MS = 20, TICKS_PER_LOOK_AT_SLOTS = 5 };

static const struct import_client *client;
static struct hooking_tool self;
static bool has_hooks;
static uint32_t unconfirmed; /* modules that the last tick hooked, for which no dlsym had waited */

/* What each slot held that we bound ahead of the loader. A detach gives that choice back to it. */
static struct word_map lazy_values;

/* One pass over one module's slots. */
struct visit {
    struct library *library;
    struct binder binder;
    struct address_loads loads;
    struct slot_writer writer;
};

static void *behind_any_loader_stub(const void *value)
{
    const struct hooking_tool *tool;
    void *target = NULL;
    for (size_t cursor = 0; !target && (tool = registry_next(&cursor));)
        target = tool->behind_loader_stub(value);
    return target;
}

static bool another_tool_claims(const char *name)
{
    const struct hooking_tool *tool;
    for (size_t cursor = 0; (tool = registry_next(&cursor));)
        if (tool != &self && tool->active && tool->claims && tool->claims(name))
            return true;
    return false;
}

static bool is_unbound(const struct library *library, const struct slot *slot, const void *value)
{
    const ElfW(Sym) *symbol = slot->symbol;
    bool own =
        symbol->st_shndx != SHN_UNDEF && library->bias + symbol->st_value == (uintptr_t)value;
    return slot->is_call && !own && (uintptr_t)value >= library->start &&
           (uintptr_t)value < library->end;
}

/* Not data, and not the PLT entry of a program that is not PIE, whose own slot is hooked. */
static bool leads_to_code(const struct slot *slot, const struct import *import)
{
    const struct library *definer = import->definer;
    if (!definer || (uintptr_t)import->target < definer->code_start ||
        (uintptr_t)import->target >= definer->code_end)
        return false;
    return slot->is_call || !definer->is_program || definer->bias ||
           library_defines(definer, slot->name);
}

static bool is_address_taken(struct visit *visit, const struct slot *slot)
{
    return !slot->is_call && address_loads_has(&visit->loads, visit->library, slot);
}

/* False if the slot cannot be written. */
static bool install(struct visit *visit, const struct slot *slot, void *value, void *hook)
{
    bool lazy = is_unbound(visit->library, slot, value);
    /* An entry may be left from a module that has gone. */
    if (lazy || word_map_get(&lazy_values, (uintptr_t)slot->address)) {
        uint64_t *kept = word_map_at(&lazy_values, (uintptr_t)slot->address);
        if (kept)
            *kept = lazy ? (uintptr_t)value : 0;
    }
    return slot_write(&visit->writer, slot->address, value, hook);
}

static enum verdict judge(struct visit *visit, const struct slot *slot, const struct import *import)
{
    if (import->definer && import->definer->is_perch_tool)
        return VERDICT_OTHER_TOOL;
    if (!client->wants(import))
        return VERDICT_UNSELECTED;
    if (loader_is_call(slot->name))
        return VERDICT_UNSAFE;
    if (another_tool_claims(slot->name))
        return VERDICT_OTHER_TOOL;
    if (!import->target)
        return VERDICT_UNBOUND;
    return !client->needs_every_call && is_address_taken(visit, slot) ? VERDICT_ADDRESS_TAKEN
                                                                      : VERDICT_TRACED;
}

static void offer(struct visit *visit, const struct slot *slot, const struct import *import,
                  void *value)
{
    enum verdict verdict = judge(visit, slot, import);
    void *hook = verdict == VERDICT_TRACED ? client->hook_for(import) : NULL;
    if (hook && import->is_guess)
        loader_has_guesses = visit->library->has_guesses = true;
    if (hook && !install(visit, slot, value, hook) && !slot->is_data)
        verdict = VERDICT_SEALED;
    if (verdict != VERDICT_TRACED)
        client->passed_over(import, verdict);
}

static void visit_slot(struct visit *visit, const struct slot *slot)
{
    void *value = *slot->address;
    if (!value || client->original_of(value))
        return;
    bool wanted = client->wants_name(slot->name);
    bool for_loader = !slot->is_data && loader_is_call(slot->name);
    struct import import = {slot->name, value, visit->library, .slot = slot};
    if (!wanted)
        client->passed_over(&import, VERDICT_UNSELECTED);
    if (!wanted && !for_loader)
        return;
    void *behind_stub = for_loader ? behind_any_loader_stub(value) : NULL;
    if (behind_stub) {
        import.target = behind_stub;
    } else if (is_unbound(visit->library, slot, value)) {
        /* Even if we bind it, a thread that is in the loader now may yet overwrite it. */
        visit->library->watched = true;
        import.target = binding_predict(&visit->binder, slot);
        import.is_guess = import.target && !binding_is_permanent(libraries_at(import.target));
    }
    import.definer = libraries_at(import.target);
    if (import.target && !leads_to_code(slot, &import))
        return;
    if (wanted)
        offer(visit, slot, &import, value);
    if (!for_loader || behind_stub || !import.target || is_address_taken(visit, slot))
        return;
    void *stub = loader_stub_for(slot->name, import.target);
    if (stub)
        install(visit, slot, value, stub);
}

static struct slot_cursor client_slots(const struct library *library)
{
    struct slot_cursor cursor = slots_of(library);
    cursor.with_data = client->needs_every_call;
    return cursor;
}

/* musl's loader is also its C library. */
static bool is_hookable(const struct library *library)
{
    return !library->is_perch_tool && library->start != libraries.vdso &&
           (library->start != libraries.loader || !loader_is_glibc());
}

static void visit_library(void *argument)
{
    struct library *library = argument;
    if (!library->present)
        return;
    struct visit visit = {library, .binder.importer = library, .writer.library = library};
    struct slot slot;
    library->watched = false;
    if (!library->visited && client->before_new_library)
        client->before_new_library(library);
    for (struct slot_cursor cursor = client_slots(library); slots_next(&cursor, &slot);)
        if (!library->visited || slot.is_call)
            visit_slot(&visit, &slot);
    slot_writer_finish(&visit.writer);
    address_loads_free(&visit.loads);
    /* The loader may have bound a slot since we passed it, so a first checksum is never trusted. */
    library->slot_check = slots_checksum(library) + !library->visited;
    library->visited = true;
}

/* What a slot would hold had perch never come. NULL if it has no hook of the client's. */
static void *unhooked_value(const struct slot *slot, void *hook)
{
    void *original = client->original_of(hook);
    void *lazy = original ? (void *)word_map_get(&lazy_values, (uintptr_t)slot->address) : NULL;
    return lazy && !(client->was_called && client->was_called(hook)) ? lazy : original;
}

/* The module that is about to be opened may come first in the search for a lazy slot. */
static void take_back_guesses(void *argument)
{
    struct library *library = argument;
    if (!library->present)
        return;
    struct slot_writer writer = {.library = library};
    struct slot slot;
    for (struct slot_cursor cursor = slots_of(library); slots_next(&cursor, &slot);) {
        void *hook = *slot.address, *value = unhooked_value(&slot, hook);
        const struct library *definer = value ? libraries_at(client->original_of(hook)) : NULL;
        if (definer && !binding_is_permanent(definer) && is_unbound(library, &slot, value))
            slot_write(&writer, slot.address, hook, value);
    }
    slot_writer_finish(&writer);
    library->has_guesses = false;
    library->looks_to_wait = 2;
}

/* A module that waits for a dlopen is visited once that has loaded something, or seems to be over.
 */
static bool is_due(struct library *library, bool any_loaded, bool look_at_slots)
{
    if (!library->looks_to_wait || !library->visited)
        return !library->visited || library->changed;
    library->looks_to_wait = any_loaded ? 0 : library->looks_to_wait - look_at_slots;
    return !library->looks_to_wait;
}

/* A dlsym that follows soon shows that the program had not yet used what a tick found. */
static void count_late_modules(uint32_t found, bool requested)
{
    struct stream_head *head = stream_unshared->published;
    if (head && head->open && !requested)
        head->hooked_late += unconfirmed;
    unconfirmed = head && !requested ? found : 0;
}

/* The loader's lock is let go after each module, so that the program never waits long for it. */
static bool refresh(bool look_at_slots)
{
    uint32_t requests = loader_requests(), found = 0;
    uint64_t loads = libraries.loads;
    bool scope_will_grow = atomic_exchange(&loader_scope_will_grow, false);
    bool listed = libraries_update(look_at_slots);
    for (size_t i = 0; i < libraries.count; i++) {
        struct library *library = &libraries.items[i];
        if (is_hookable(library) && is_due(library, loads != libraries.loads, look_at_slots)) {
            found += !library->visited;
            libraries_hold(visit_library, library);
        }
        if (scope_will_grow && library->has_guesses)
            libraries_hold(take_back_guesses, library);
        library->changed = false;
    }
    if (client->after_refresh)
        client->after_refresh();
    count_late_modules(found, loader_answer(requests));
    return listed;
}

static void tick(void)
{
    static unsigned ticks;
    refresh(!loader_is_awaited() && ++ticks % TICKS_PER_LOOK_AT_SLOTS == 0);
}

static void before_loader_call(const struct loader_call *call)
{
    if (client->before_loader_call)
        client->before_loader_call(call);
    loader_await_hooks(call);
}

static void prepare_client(void *problem)
{
    loader_lock_find_owners();
    *(const char **)problem = client->prepare();
}

const char *imports_hook(const struct import_client *new_client)
{
    static const char no_memory[] = "the target is out of memory";
    /* A forked child still has its parent's hooks, and a copy of its tables that may be torn. */
    lazy_values = (struct word_map){0};
    libraries_open();
    if (has_hooks)
        imports_unhook();
    has_hooks = true;
    binding_open();
    client = new_client;
    self.layout = HOOKING_TOOL_LAYOUT;
    self.behind_loader_stub = loader_behind_stub;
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
    self.active = true;
    loader_has_guesses = false;
    unconfirmed = 0;
    tool_host->tick = tick;
    tool_host->tick_ms = TICK_MS;
    return refresh(false) ? NULL : no_memory;
}

/* The stubs for the loader serve every tool, so the last one to leave takes them away. */
static bool keeps_loader_stubs(const struct library *library)
{
    const struct hooking_tool *tool;
    for (size_t cursor = 0; (tool = registry_next(&cursor));)
        if (tool->active ||
            (tool->needs_loader_stubs && tool->needs_loader_stubs(library->start, library->end)))
            return true;
    return false;
}

static void restore_library(void *argument)
{
    const struct library *library = argument;
    if (!library->present)
        return;
    struct slot_writer writer = {.library = library};
    struct slot slot;
    bool keeps_stubs = keeps_loader_stubs(library);
    for (struct slot_cursor cursor = client_slots(library); slots_next(&cursor, &slot);) {
        void *hook = *slot.address, *value = unhooked_value(&slot, hook);
        if (!value && !keeps_stubs && !slot.is_data && (value = behind_any_loader_stub(hook)))
            value = (void *)word_map_get(&lazy_values, (uintptr_t)slot.address) ?: value;
        if (value)
            slot_write(&writer, slot.address, hook, value);
    }
    slot_writer_finish(&writer);
}

void imports_unhook(void)
{
    if (!has_hooks)
        return;
    self.active = false;
    libraries_update(false);
    for (size_t i = 0; i < libraries.count; i++)
        if (is_hookable(&libraries.items[i]))
            libraries_hold(restore_library, &libraries.items[i]);
    word_map_free(&lazy_values);
    libraries_close();
    has_hooks = false;
}

void imports_forget_parent(void)
{
    self.active = false;
}
