#include "target/hooks/imports.h"

#include "target/hooks/address_loads.h"
#include "target/hooks/binding.h"
#include "target/hooks/loader_calls.h"
#include "target/hooks/slot_writer.h"
#include "target/hooks/word_map.h"

enum { TICK_MS = 20, TICKS_PER_LOOK_AT_SLOTS = 5 };

static const struct import_client *client;
static struct hooking_tool self;
static bool has_hooks;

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

/* With a NULL name, whether any other tool is at work. */
static bool another_tool_claims(const char *name)
{
    const struct hooking_tool *tool;
    for (size_t cursor = 0; (tool = registry_next(&cursor));)
        if (tool != &self && tool->active && (!name || (tool->claims && tool->claims(name))))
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
    if (hook && !install(visit, slot, value, hook))
        verdict = VERDICT_SEALED;
    if (verdict != VERDICT_TRACED)
        client->passed_over(import, verdict);
}

static void visit_slot(struct visit *visit, const struct slot *slot)
{
    void *value = *slot->address;
    if (!value || client->original_of(value))
        return;
    bool wanted = client->wants_name(slot->name), for_loader = loader_is_call(slot->name);
    struct import import = {slot->name, value, visit->library, NULL};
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

static bool is_hookable(const struct library *library)
{
    return !library->is_perch_tool && library->start != libraries.vdso &&
           library->start != libraries.loader;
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
    for (struct slot_cursor cursor = slots_of(library); slots_next(&cursor, &slot);)
        if (!library->visited || slot.is_call)
            visit_slot(&visit, &slot);
    slot_writer_finish(&visit.writer);
    address_loads_free(&visit.loads);
    /* The loader may have bound a slot since we passed it, so a first checksum is never trusted. */
    library->slot_check = slots_checksum(library) + !library->visited;
    library->visited = true;
}

/* The loader's lock is let go after each module, so that the program never waits long for it. */
static bool refresh(bool look_at_slots)
{
    uint32_t requests = loader_requests();
    bool listed = libraries_update(look_at_slots);
    for (size_t i = 0; i < libraries.count; i++) {
        struct library *library = &libraries.items[i];
        if ((!library->visited || library->changed) && is_hookable(library))
            libraries_hold(visit_library, library);
        library->changed = false;
    }
    libraries.blocked = true;
    if (client->after_refresh)
        client->after_refresh();
    libraries.blocked = false;
    loader_answer(requests);
    return listed;
}

static void tick(void)
{
    static unsigned ticks;
    refresh(++ticks % TICKS_PER_LOOK_AT_SLOTS == 0);
}

static void before_loader_call(const struct loader_call *call)
{
    if (client->before_loader_call)
        client->before_loader_call(call);
    loader_await_hooks(call);
}

static void prepare_client(void *problem)
{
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
    self.before_loader_call = before_loader_call;
    if (!registry_join(&self))
        return "too many builds of perch's tools have been in this process; use an earlier one";
    const char *problem = no_memory;
    if (libraries_update(false))
        libraries_hold(prepare_client, &problem);
    if (problem)
        return problem;
    self.active = true;
    tool_host->tick = tick;
    tool_host->tick_ms = TICK_MS;
    return refresh(false) ? NULL : no_memory;
}

/* The stubs for the loader serve every tool, so the last one to leave takes them away. */
static void restore_library(void *argument)
{
    const struct library *library = argument;
    if (!library->present)
        return;
    struct slot_writer writer = {.library = library};
    struct slot slot;
    bool is_last = !another_tool_claims(NULL);
    for (struct slot_cursor cursor = slots_of(library); slots_next(&cursor, &slot);) {
        void *hook = *slot.address, *original = client->original_of(hook);
        if (!original && is_last)
            original = behind_any_loader_stub(hook);
        void *lazy = (void *)word_map_get(&lazy_values, (uintptr_t)slot.address);
        if (original)
            slot_write(&writer, slot.address, hook, lazy ? lazy : original);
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
