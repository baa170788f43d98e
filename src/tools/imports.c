#include "tools/imports.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <time.h>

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

/* Never held while waiting for the loader, whose lock a caller of dlsym may have. */
static void lock(void)
{
    while (atomic_exchange(tool_host->patch_lock, 1))
        nanosleep(&(struct timespec){0, 50000}, NULL);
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
    bool first;
    struct seen result;
    /* A byte for each slot from `low` on: whether the code reads it for its value. */
    unsigned char *loaded;
    uintptr_t low, high;
};

static bool find_address_loads(struct pass *pass)
{
    struct slot slot;
    pass->low = UINTPTR_MAX;
    for (struct slot_cursor cursor = slots_of(pass->library); slots_next(&cursor, &slot);) {
        uintptr_t address = (uintptr_t)slot.address;
        pass->low = address < pass->low ? address : pass->low;
        pass->high = address > pass->high ? address : pass->high;
    }
    if (pass->low > pass->high || !(pass->loaded = calloc((pass->high - pass->low) / 8 + 1, 1)))
        return false;
    for (uintptr_t at = pass->library->code_start; at + MACHINE_CODE_WINDOW <= pass->library->code_end;
         at += MACHINE_CODE_STEP) {
        uintptr_t read = machine_address_load((const unsigned char *)at);
        if (read >= pass->low && read <= pass->high && read % 8 == 0)
            pass->loaded[(read - pass->low) / 8] = 1;
    }
    return true;
}

static bool is_address_taken(struct pass *pass, const struct slot *slot)
{
    if (slot->is_call || !client->cautious)
        return false;
    return (!pass->loaded && !find_address_loads(pass)) ||
           pass->loaded[((uintptr_t)slot->address - pass->low) / 8];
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
    void *local = pass->library->is_program ? NULL : library_find(pass->handle, slot->name, version);
    if ((plain && libraries_at(all, plain) != libraries_at(all, global)) ||
        (global && local && global != local))
        return NULL;
    return global ? global : local;
}

static bool is_unbound(const struct pass *pass, const struct slot *slot, const void *value)
{
    const ElfW(Sym) *symbol = slot->symbol;
    bool own = symbol->st_shndx != SHN_UNDEF && pass->library->bias + symbol->st_value == (uintptr_t)value;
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
        pass->result.witness = slot->address;
    else if (hook && *slot->address == value)
        verdict = VERDICT_SEALED;
    if (active && pass->first && is_lookup && client->wants_name(slot->name) && client->wants(import))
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
        pass->result.revisit = true;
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

static void visit_library(const struct libraries *libraries, const struct library *library)
{
    bool exempt = library->is_perch_tool || library->start == getauxval(AT_SYSINFO_EHDR) ||
                  library->start == getauxval(AT_BASE);
    struct pass pass = {libraries, library, .handle = exempt ? NULL : library_pin(library)};
    if (!pass.handle)
        return;
    lock();
    struct seen before = *find_seen(library);
    unlock();
    pass.first = !before.done || (before.witness && !original_of(*before.witness));
    if (pass.first || before.revisit) {
        struct slot slot;
        pass.result = (struct seen){before.key, pass.first ? NULL : before.witness, true, true, false};
        for (pass.cursor = slots_of(library); slots_next(&pass.cursor, &slot);)
            if (pass.first || slot.is_call)
                visit_slot(&pass, &slot);
        lock();
        *find_seen(library) = pass.result;
        unlock();
        if (pass.result.revisit)
            any_to_revisit = true;
    }
    free(pass.loaded);
    dlclose(pass.handle);
}

static bool refresh(bool revisit)
{
    tool_host->hold_forks();
    uint64_t generation = libraries_generation();
    struct libraries libraries = {0};
    bool needed = revisit || generation != hooked_generation;
    bool listed = needed && libraries_list(&libraries);
    for (size_t i = 0; listed && active && i < libraries.count; i++)
        visit_library(&libraries, &libraries.items[i]);
    if (listed)
        hooked_generation = generation;
    free(libraries.items);
    tool_host->allow_forks();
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
}

bool imports_hook(const struct import_client *new_client)
{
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
    tool_host->hold_forks();
    dl_iterate_phdr(restore_library, NULL);
    tool_host->allow_forks();
}
