#include "target/hooks/imports.h"

#include "target/hooks/address_loads.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { TICK_MS = 20, TICKS_PER_REVISIT = 5, SEEN_BITS = 13 };

extern __attribute__((visibility("hidden"))) char lookup_hook[];

/* A module that has been hooked. Loaded again at the same place, it no longer has the hook. */
struct seen {
    uint64_t key;
    void **witness;
    bool touched, done;
    bool revisit; /* it has slots that only the loader can bind */
};

static const struct import_client *client;
static struct seen seen_table[1 << SEEN_BITS];
static _Atomic uint64_t hooked_generation;
static _Atomic bool active, any_to_revisit;
static void *real_lookup;
static _Atomic uintptr_t workers[64];

/* Never held while waiting for the loader, whose lock a caller of dlsym may have. */
static void lock(void)
{
    while (atomic_exchange(tool_host->patch_lock, 1))
        syscall(SYS_nanosleep, &(struct timespec){0, 50000}, NULL); /* no cancellation point */
}

static void unlock(void)
{
    atomic_store(tool_host->patch_lock, 0);
}

static void *original_of(void *value)
{
    return value == lookup_hook ? real_lookup : client->original_of(value);
}

static struct seen *find_seen(const struct library *library)
{
    uint64_t key = (uintptr_t)library->dynamic ^ library->end << 20;
    for (const char *c = library->path; *c; c++)
        key = key * 31 + (unsigned char)*c;
    size_t at = spread_bits(key, SEEN_BITS);
    for (int probe = 0; probe < 64 && seen_table[at].key && seen_table[at].key != key; probe++)
        at = (at + 1) % COUNT_OF(seen_table);
    if (seen_table[at].key != key)
        seen_table[at] = (struct seen){.key = key};
    return &seen_table[at];
}

struct pass {
    const struct libraries *libraries;
    const struct library *library;
    void *handle;
    struct slot_cursor cursor;
    bool first, revisit;
    void **witness;
    struct address_loads loads;
};

static bool is_address_taken(struct pass *pass, const struct slot *slot)
{
    return client->cautious && !slot->is_call &&
           address_loads_has(&pass->loads, pass->library, slot);
}

/*
 * What the loader would bind a lazy slot to, or NULL where only it can tell: dlvsym skips an
 * interposer that has no versions, and a library may have been told to prefer its own dependencies.
 */
static void *resolve(const struct pass *pass, const struct slot *slot)
{
    const struct libraries *all = pass->libraries;
    void *plain = libraries_find_global(all, slot->name, NULL);
    if (!client->cautious)
        return plain;
    const char *version = slot_version(&pass->cursor, slot);
    void *global = version ? libraries_find_global(all, slot->name, version) : plain;
    void *local =
        pass->library->is_program ? NULL : library_find(pass->handle, slot->name, version);
    if ((plain && libraries_at(all, plain) != libraries_at(all, global)) ||
        (global && local && global != local))
        return NULL;
    return global ? global : local;
}

static bool is_unbound(const struct pass *pass, const struct slot *slot, const void *value)
{
    const ElfW(Sym) *symbol = slot->symbol;
    bool own =
        symbol->st_shndx != SHN_UNDEF && pass->library->bias + symbol->st_value == (uintptr_t)value;
    return slot->is_call && !own && libraries_at(pass->libraries, value) == pass->library;
}

static void *hook_for(const struct import *import, bool is_lookup)
{
    if (!is_lookup)
        return client->hook_for(import);
    real_lookup = real_lookup ? real_lookup : import->target;
    return real_lookup == import->target ? lookup_hook : NULL;
}

static void settle(struct pass *pass, const struct slot *slot, const struct import *import,
                   void *value, enum verdict verdict)
{
    bool is_lookup = strcmp(slot->name, "dlsym") == 0;
    lock();
    void *hook = active && verdict == VERDICT_TRACED ? hook_for(import, is_lookup) : NULL;
    if (hook)
        find_seen(pass->library)->touched = true;
    if (hook && slot_write(pass->library, slot->address, value, hook))
        pass->witness = slot->address;
    else if (hook && *slot->address == value)
        verdict = VERDICT_SEALED;
    if (active && pass->first && is_lookup && client->wants_name(slot->name) &&
        client->wants(import))
        client->passed_over(import, VERDICT_UNSAFE);
    else if (active && pass->first && verdict != VERDICT_TRACED && !is_lookup)
        client->passed_over(import, verdict);
    unlock();
}

/* Not data, and not the PLT entry of a program that is not PIE, whose own slot is hooked. */
static bool leads_to_code(const struct slot *slot, const struct import *import)
{
    const struct library *definer = import->definer;
    return definer && (uintptr_t)import->target >= definer->code_start &&
           (uintptr_t)import->target < definer->code_end &&
           (slot->is_call || !definer->is_program || definer->bias);
}

static void visit_slot(struct pass *pass, const struct slot *slot)
{
    void *value = *slot->address;
    if (!value || original_of(value))
        return;
    struct import import = {slot->name, value, pass->library, NULL};
    bool is_lookup = strcmp(slot->name, "dlsym") == 0;
    if (!is_lookup && !client->wants_name(slot->name)) {
        if (pass->first)
            settle(pass, slot, &import, value, VERDICT_UNSELECTED);
        return;
    }
    if (is_unbound(pass, slot, value)) {
        /* Even if we bind it, a thread that is in the loader now may yet overwrite it. */
        pass->revisit = true;
        import.target = pass->first ? resolve(pass, slot) : NULL;
    }
    import.definer = libraries_at(pass->libraries, import.target);
    if (import.target && !leads_to_code(slot, &import))
        return;
    enum verdict verdict = VERDICT_TRACED;
    if (import.definer && import.definer->is_perch_tool)
        verdict = VERDICT_OTHER_TOOL;
    else if (!is_lookup && !client->wants(&import))
        verdict = VERDICT_UNSELECTED;
    else if (!import.target)
        verdict = VERDICT_UNBOUND;
    else if (is_address_taken(pass, slot))
        verdict = VERDICT_ADDRESS_TAKEN;
    settle(pass, slot, &import, value, verdict);
}

static void visit_slots(struct pass *pass)
{
    struct slot slot;
    for (pass->cursor = slots_of(pass->library); slots_next(&pass->cursor, &slot);)
        if (pass->first || slot.is_call)
            visit_slot(pass, &slot);
    lock();
    struct seen *seen = find_seen(pass->library);
    seen->done = true;
    seen->revisit = pass->revisit;
    if (pass->first || pass->witness)
        seen->witness = pass->witness;
    unlock();
    if (pass->revisit)
        any_to_revisit = true;
}

static struct seen look_up(const struct library *library)
{
    lock();
    struct seen seen = *find_seen(library);
    unlock();
    return seen;
}

static bool is_new(const struct library *library)
{
    if (library->is_perch_tool || library->start == getauxval(AT_SYSINFO_EHDR) ||
        library->start == getauxval(AT_BASE))
        return false;
    struct seen seen = look_up(library);
    return !seen.done || (seen.witness && !original_of(*seen.witness));
}

/* A pin puts off the program's own dlclose, so a module is pinned only for its first visit. */
static void visit_library(const struct libraries *libraries, const struct library *library)
{
    struct pass pass = {libraries, library, library_pin(library), .first = true};
    if (!pass.handle)
        return;
    visit_slots(&pass);
    free(pass.loads.loaded);
    dlclose(pass.handle);
}

static int revisit_library(struct dl_phdr_info *info, size_t size, void *libraries)
{
    (void)size;
    const struct library *listed = libraries_at(libraries, info->dlpi_phdr);
    struct library library;
    library_describe(&library, info);
    if (listed && listed->dynamic == library.dynamic && look_up(&library).revisit)
        visit_slots(&(struct pass){.libraries = libraries, .library = listed});
    return 0;
}

/*
 * A library that wraps dlopen or mprotect may call dlsym from inside our own work, which must not
 * start that work again. Returns the thread's place among those at work, or NULL.
 */
static _Atomic uintptr_t *begin_work(void)
{
    uintptr_t self = machine_thread_pointer();
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        if (workers[i] == self)
            return NULL;
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        uintptr_t vacant = 0;
        if (atomic_compare_exchange_strong(&workers[i], &vacant, self)) {
            tool_host->hold_forks();
            return &workers[i];
        }
    }
    return NULL;
}

static void end_work(_Atomic uintptr_t *place)
{
    if (!place)
        return;
    tool_host->allow_forks();
    *place = 0;
}

static bool refresh(bool revisit)
{
    _Atomic uintptr_t *place = begin_work();
    uint64_t generation = place ? libraries_generation() : 0;
    struct libraries libraries = {0};
    bool needed = place && (revisit || generation != hooked_generation);
    bool listed = needed && libraries_list(&libraries, is_new);
    for (size_t i = 0; listed && active && i < libraries.count; i++)
        if (libraries.items[i].marked)
            visit_library(&libraries, &libraries.items[i]);
    if (listed && revisit)
        dl_iterate_phdr(revisit_library, &libraries);
    if (listed)
        hooked_generation = generation;
    free(libraries.items);
    end_work(place);
    return listed || !needed;
}

void *imports_before_lookup(void)
{
    int before = errno;
    if (active && tool_stream())
        refresh(false);
    errno = before;
    return real_lookup;
}

static void tick(void)
{
    static unsigned ticks;
    refresh(++ticks % TICKS_PER_REVISIT == 0 && atomic_exchange(&any_to_revisit, false));
}

/* glibc unmaps no module while this callback runs, and musl never does. */
static int restore_library(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct library library;
    struct slot slot;
    library_describe(&library, info);
    lock();
    bool touched = find_seen(&library)->touched;
    for (struct slot_cursor cursor = slots_of(&library); touched && slots_next(&cursor, &slot);) {
        void *hook = *slot.address, *original = original_of(hook);
        if (original)
            slot_write(&library, slot.address, hook, original);
    }
    unlock();
    return 0;
}

/* The hooks only pass calls on in a child. Removing them needs a lock that it may never get. */
static void in_forked_child(void)
{
    active = false;
    memset((void *)workers, 0, sizeof workers);
}

bool imports_hook(const struct import_client *new_client)
{
    /* A forked child still has its parent's hooks. */
    if (client)
        imports_unhook();
    lock();
    client = new_client;
    for (size_t i = 0; i < COUNT_OF(seen_table); i++)
        if (seen_table[i].key)
            seen_table[i] = (struct seen){0};
    hooked_generation = 0;
    active = true;
    unlock();
    tool_host->tick = tick;
    tool_host->tick_ms = TICK_MS;
    tool_host->in_forked_child = in_forked_child;
    return refresh(false);
}

void imports_unhook(void)
{
    lock();
    active = false;
    unlock();
    _Atomic uintptr_t *place = begin_work();
    dl_iterate_phdr(restore_library, NULL);
    end_work(place);
}
