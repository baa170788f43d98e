#include "target/hooks/visit.h"

#include "machine_imports.h"
#include "target/common/stream_use.h"
#include "target/hooks/address_loads.h"
#include "target/hooks/binding.h"
#include "target/hooks/loader_calls.h"
#include "target/hooks/loader_lock.h"
#include "target/hooks/scope_epoch.h"
#include "target/hooks/slot_writer.h"
#include "target/hooks/word_map.h"

static const struct import_client *client;
static const struct hooking_tool *self;

/* What each slot held that we bound ahead of the loader. See unhooked_value. */
static struct word_map lazy_values;
#define IS_GUESS (UINT64_C(1) << 63)

/* One pass over one module's slots. */
struct visit {
    struct library *library;
    struct binder binder;
    struct address_loads loads;
    bool doubts_guesses; /* its search order has changed */
    bool is_premature;   /* an import may lead to a module that our list does not have yet */
    const struct library *latest_definer;
    struct dynamic_tables own_tables, definer_tables;
};

static void note_bare_loader(struct library *library)
{
    libraries.bare_loaders += !library->has_bare_loader;
    library->has_bare_loader = true;
}

static struct visit begin_visit(struct library *library)
{
    return (struct visit){library, .binder.importer = library,
                          .own_tables = dynamic_tables_of(library)};
}

static void *behind_any_loader_stub(const void *value)
{
    const struct hooking_tool *tool;
    void *target = NULL;
    for (size_t cursor = 0; !target && (tool = registry_next(&cursor));)
        target = tool->behind_loader_stub(value);
    return target;
}

/* A forked child keeps the hooks of a tool that has long gone, and another may replace them. */
static void *behind_any_idle_hook(void *value)
{
    const struct hooking_tool *tool;
    void *target = NULL;
    for (size_t cursor = 0; !target && (tool = registry_next(&cursor));)
        target = tool->behind_idle_hook(value);
    return target ? behind_any_loader_stub(target) ?: target : value;
}

static void *lazy_value_of(const struct slot *slot)
{
    return (void *)(word_map_get(&lazy_values, (uintptr_t)slot->address) & ~IS_GUESS);
}

static bool holds_guess(const struct slot *slot)
{
    return word_map_get(&lazy_values, (uintptr_t)slot->address) & IS_GUESS;
}

static bool another_tool_claims(const char *name)
{
    const struct hooking_tool *tool;
    for (size_t cursor = 0; (tool = registry_next(&cursor));)
        if (tool != self && tool->active && tool->claims && tool->claims(name))
            return true;
    return false;
}

/* Whether a PLT's slot leads into its own module, but not to the symbol: as if it were lazy. */
static bool may_be_lazy(const struct library *library, const struct slot *slot, const void *value)
{
    const ElfW(Sym) *symbol = slot->symbol;
    bool own =
        symbol->st_shndx != SHN_UNDEF && library->bias + symbol->st_value == (uintptr_t)value;
    return slot->is_call && !own && library_spans(library, value) && libraries_at(value) == library;
}

/* The program may have pointed the slot at a function of its own, which must go on being called. */
static bool is_lazy_entry(const struct library *library, const struct slot *slot, const void *value)
{
    return (uintptr_t)value >= library->code_start &&
           (uintptr_t)value + MACHINE_LAZY_ENTRY_BYTES <= library->code_end &&
           library_code_is_readable(value, MACHINE_LAZY_ENTRY_BYTES) &&
           machine_is_lazy_entry(value, slot->number);
}

/* Not data, and not the PLT entry that stands for a function in the program, whose own slot is
 * hooked. */
static bool leads_to_code(const struct slot *slot, const struct import *import)
{
    const struct library *definer = import->definer;
    if (!definer || (uintptr_t)import->target < definer->code_start ||
        (uintptr_t)import->target >= definer->code_end)
        return false;
    return slot->is_call || !definer->is_program || library_defines(definer, slot->name);
}

/*
 * Whether the slot leads to a module that does not have the function: then the program has put a
 * hook of its own there, and may well look for that again. libc's resolvers may choose the vDSO.
 */
static bool is_redirected(struct visit *visit, const struct import *import)
{
    const struct library *definer = import->definer;
    if (!definer || definer->is_perch_tool || definer->start == libraries.vdso ||
        import->lazy_value)
        return false;
    if (visit->latest_definer != definer)
        visit->definer_tables = dynamic_tables_of(visit->latest_definer = definer);
    const char *version = dynamic_version(&visit->own_tables, import->slot->symbol);
    return !dynamic_find(&visit->definer_tables, import->name, version) &&
           !dynamic_find(&visit->definer_tables, import->name, NULL);
}

static bool is_address_taken(struct visit *visit, const struct slot *slot)
{
    return !slot->is_call && address_loads_has(&visit->loads, visit->library, slot);
}

/* A stub for the loader is worth that small risk, since traced functions go wrong without it. */
static bool may_be_address_taken(struct visit *visit, const struct slot *slot)
{
    return is_address_taken(visit, slot) || (!slot->is_call && visit->loads.may_lack_some);
}

/* False if the slot cannot be written. */
static bool install(const struct import *import, void *value, void *hook)
{
    const struct slot *slot = import->slot;
    bool lazy = import->lazy_value;
    /* An entry may be left from a module that has gone. */
    if (lazy || lazy_value_of(slot)) {
        uint64_t *kept = word_map_at(&lazy_values, (uintptr_t)slot->address);
        if (kept)
            *kept = lazy ? (uintptr_t)value | (import->is_guess ? IS_GUESS : 0) : 0;
    }
    return slot_write(import->importer, slot->address, value, hook);
}

static enum verdict judge(struct visit *visit, const struct slot *slot, const struct import *import)
{
    if (import->definer && import->definer->is_perch_tool)
        return VERDICT_OTHER_TOOL;
    if (!client->wants(import))
        return VERDICT_UNSELECTED;
    if (call_is_to_loader(loader_call_kind(slot->name)) || loader_has_function(import->target))
        return VERDICT_UNSAFE;
    if (another_tool_claims(slot->name))
        return VERDICT_OTHER_TOOL;
    if (is_redirected(visit, import))
        return VERDICT_REDIRECTED;
    if (!import->target || (import->is_guess && !(client->was_called && scope_epoch())))
        return VERDICT_UNBOUND;
    return !client->needs_every_call && may_be_address_taken(visit, slot) ? VERDICT_ADDRESS_TAKEN
                                                                          : VERDICT_TRACED;
}

/* A slot that gets its hook only at a later visit has been bound meanwhile, and so called. */
static void note_unhooked_call(void)
{
    struct stream_head *head = stream_unshared->published;
    if (head && head->open)
        head->called_unhooked = 1;
}

/* The hook of a watched function leads to its stub. False if the slot got no hook. */
static bool offer(struct visit *visit, struct import import, void *value, void *stub)
{
    enum verdict verdict = judge(visit, import.slot, &import);
    import.target = stub ? stub : import.target;
    void *hook = verdict == VERDICT_TRACED ? client->hook_for(&import) : NULL;
    visit->library->has_guesses |= hook && import.is_guess;
    if (hook && visit->library->visited && !import.lazy_value && client->was_called)
        note_unhooked_call();
    if (hook && !install(&import, value, hook) && !import.slot->is_data)
        verdict = VERDICT_SEALED;
    if (verdict != VERDICT_TRACED)
        client->passed_over(&import, verdict);
    return hook;
}

static void find_target(struct visit *visit, struct import *import)
{
    const struct slot *slot = import->slot;
    if (may_be_lazy(visit->library, slot, import->target)) {
        /* Even if we bind it, a thread that is in the loader now may yet overwrite it. */
        visit->library->watched = true;
        bool is_lazy = is_lazy_entry(visit->library, slot, import->target);
        bool is_own_choice = slot->symbol->st_shndx != SHN_UNDEF &&
                             ELF64_ST_TYPE(slot->symbol->st_info) == STT_GNU_IFUNC &&
                             library_code_is_readable(import->target, MACHINE_LAZY_ENTRY_BYTES);
        void *binding = is_lazy ? binding_predict(&visit->binder, slot) : NULL;
        import->lazy_value = binding ? import->target : NULL;
        import->target = is_own_choice && !is_lazy ? import->target : binding;
        import->is_guess = import->lazy_value && binding_may_change(&visit->binder);
    }
    import->definer = libraries_at(import->target);
    /* musl fills a slot that it could not bind at some later dlopen. */
    if (!import->definer && slot->is_call && !loader_is_glibc()) {
        visit->library->watched = true;
        import->target = NULL;
    }
    if (import->definer && import->definer->is_perch_tool) {
        import->target = behind_any_idle_hook(import->target);
        import->definer = libraries_at(import->target);
    }
}

/* No standard reserves the names that are not the loader's, so a program may mean its own. */
static bool is_linked_to_libc(const struct visit *visit, const struct import *import)
{
    const char *version = dynamic_version(&visit->own_tables, import->slot->symbol);
    return version ? starts_with(version, "GLIBC_") : library_is_loader(import->definer);
}

/*
 * A tool under another agent has a registry of its own. Our stub goes over its stub for the loader,
 * but only once, or each would answer the other without end. Any other slot that it has changed may
 * hold a hook, which it must be able to take out again.
 */
static void *stub_for(struct visit *visit, const struct import *import, enum call_kind kind)
{
    bool may_cover = call_is_to_loader(kind) && !visit->library->visited;
    /* Nothing would check a guess. Before glibc 2.34, libdl itself may have come by dlopen. */
    if (import->is_guess &&
        !(import->definer && starts_with(library_name(import->definer), "libdl.so")))
        return NULL;
    if (!kind || !import->definer || (import->definer->is_perch_tool && !may_cover) ||
        is_address_taken(visit, import->slot) || is_redirected(visit, import))
        return NULL;
    if (!call_is_to_loader(kind) && !is_linked_to_libc(visit, import))
        return NULL;
    return loader_stub_for(kind, import->target);
}

/* What a slot would hold had perch never come, or would come to hold. NULL if it has no hook of the
 * client's. */
static void *unhooked_value(const struct slot *slot, void *hook)
{
    void *original = client->original_of(hook);
    void *lazy = original ? lazy_value_of(slot) : NULL;
    /* A client that cannot tell has made no guess. The loader's way needs far more stack. */
    return lazy && client->was_called && !client->was_called(hook) ? lazy : original;
}

/* Makes the slot lazy again if it holds a guess that no call has settled, and that is now wrong. */
static void review_guess(struct visit *visit, const struct slot *slot)
{
    void *hook = *slot->address, *lazy = unhooked_value(slot, hook);
    if (!holds_guess(slot) || lazy != lazy_value_of(slot))
        return;
    visit->library->has_guesses = true;
    if (visit->doubts_guesses && binding_predict(&visit->binder, slot) != client->original_of(hook))
        slot_write(visit->library, slot->address, hook, lazy);
}

/* A program that hooks the loader does so in every module, which would leave nothing to time. */
static bool is_bare(struct visit *visit, const struct import *import)
{
    const struct library *holder = libraries_at(*import->slot->address);
    return !(holder && holder->is_perch_tool) &&
           !(leads_to_code(import->slot, import) && is_redirected(visit, import));
}

static void visit_slot(struct visit *visit, const struct slot *slot)
{
    review_guess(visit, slot);
    void *value = *slot->address;
    /* A thread that was in the loader when we bound the slot may be held up for any time. */
    visit->library->watched |= lazy_value_of(slot) != NULL;
    if (!value || client->original_of(value))
        return;
    bool wanted = client->wants_name(slot->name);
    enum call_kind kind = slot->is_data ? CALL_UNWATCHED : loader_call_kind(slot->name);
    void *behind_stub = kind ? behind_any_loader_stub(value) : NULL;
    struct import import = {slot->name, behind_stub ?: value, visit->library, .slot = slot};
    if (!wanted)
        client->passed_over(&import, VERDICT_UNSELECTED);
    if (!wanted && !kind)
        return;
    find_target(visit, &import);
    /* The list may have been taken in the middle of the dlopen that brought this module. */
    visit->is_premature |= !import.definer && libraries.lacks_some;
    if (!import.target || leads_to_code(slot, &import)) {
        void *stub = behind_stub ? value : stub_for(visit, &import, kind);
        if (!(wanted && offer(visit, import, value, stub)) && stub && stub != value)
            install(&import, value, stub);
    }
    if (call_is_to_loader(kind) && is_bare(visit, &import))
        note_bare_loader(visit->library);
}

static void end_visit(struct visit *visit, const struct slot_cursor *cursor)
{
    /* Any import that has not been read may be the loader's. */
    if (cursor->has_skipped || dynamic_value(visit->library, DT_PLTREL) == DT_REL ||
        dynamic_value(visit->library, DT_RELSZ))
        note_bare_loader(visit->library);
    slot_writes_finish();
    address_loads_free(&visit->loads);
}

static struct slot_cursor client_slots(const struct library *library)
{
    struct slot_cursor cursor = slots_of(library);
    cursor.with_data = client->needs_every_call;
    return cursor;
}

static bool has_doubtful_guesses(const struct library *library)
{
    return library->has_guesses && binding_scope_check(library) != library->scope_check;
}

/* A variable may lie in a page that the program keeps closed. A copy is named by what it holds. */
static bool may_touch(struct slot *slot)
{
    if (!slot->is_data)
        return true;
    if ((slot->name && !client->wants_name(slot->name)) ||
        !system_can_read((uintptr_t)slot->address))
        return false;
    slot->name = slot->name ?: client->name_of(*slot->address);
    return slot->name;
}

void visit_library(void *argument)
{
    struct library *library = argument;
    if (!library->present)
        return;
    struct visit visit = begin_visit(library);
    struct slot slot;
    visit.doubts_guesses = has_doubtful_guesses(library);
    library->watched = library->has_guesses = false;
    /* The loader may bind a slot once we have passed it, so the checksum comes first. */
    library->slot_check = slots_checksum(library);
    if (!library->visited && client->before_new_library)
        client->before_new_library(library);
    struct slot_cursor cursor = client_slots(library);
    while (slots_next(&cursor, &slot))
        if ((!library->visited || slot.is_call) && may_touch(&slot))
            visit_slot(&visit, &slot);
    library->watched |= cursor.has_skipped || visit.is_premature;
    end_visit(&visit, &cursor);
    library->scope_check = library->has_guesses ? binding_scope_check(library) : 0;
    /* Either of these brings another visit. */
    library->slot_check += visit.is_premature;
    library->visited |= !visit.is_premature;
}

void visit_if_scope_has_changed(void *argument)
{
    struct library *library = argument;
    if (library->present && has_doubtful_guesses(library))
        visit_library(library);
}

void visit_for_loader_stubs(void *argument)
{
    struct library *library = argument;
    if (!library->present)
        return;
    struct visit visit = begin_visit(library);
    struct slot slot;
    struct slot_cursor cursor = slots_of(library);
    while (slots_next(&cursor, &slot))
        if (call_is_to_loader(loader_call_kind(slot.name)))
            visit_slot(&visit, &slot);
    end_visit(&visit, &cursor);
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

static void restore_slot(const struct library *library, const struct slot *slot, bool keeps_stubs)
{
    void *hook = *slot->address, *value = unhooked_value(slot, hook);
    void *behind_stub = keeps_stubs || slot->is_data ? NULL : behind_any_loader_stub(value ?: hook);
    /* Where another tool wrote the slot, our lazy value is that of a module that has gone. */
    bool is_ours = value || loader_behind_stub(hook);
    /* Such a stub does not record its calls, so a binding that cannot change stays. */
    if (behind_stub)
        value = is_ours && holds_guess(slot) ? lazy_value_of(slot) : behind_stub;
    if (value)
        slot_write(library, slot->address, hook, value);
}

void visit_to_restore(void *argument)
{
    const struct library *library = argument;
    if (!library->present)
        return;
    struct slot slot;
    bool keeps_stubs = keeps_loader_stubs(library);
    for (struct slot_cursor cursor = client_slots(library); slots_next(&cursor, &slot);) {
        if (!may_touch(&slot))
            continue;
        restore_slot(library, &slot, keeps_stubs);
        /* A first call may have just put another hook in a guess's place. */
        if (client->original_of(*slot.address))
            restore_slot(library, &slot, keeps_stubs);
    }
    slot_writes_finish();
}

void visits_open(const struct import_client *new_client, const struct hooking_tool *tool)
{
    client = new_client;
    self = tool;
    binding_open();
    loader_calls_open();
}

void visits_close(void)
{
    word_map_free(&lazy_values);
}

void visits_forget_parent(void)
{
    address_loads_close_file();
    slot_writes_finish();
}
