/*
 * glibc has no call that takes this lock for us. But dlsym holds it while it asks an indirect
 * function's resolver for the address, so the tool looks up one of its own.
 */
#include "target/hooks/loader_lock.h"

#include "target/hooks/dynamic.h"
#include "wire/libc_marks.h"

#include <dlfcn.h>

static __typeof__(&dlsym) glibc_dlsym;

/* The one for loading, and next to it the one for the list, which dl_iterate_phdr takes. */
static const volatile pthread_mutex_t *glibc_locks;
static const void *glibc_state;
static int32_t agent_tid;

static struct {
    void (*work)(const struct link_map *first, void *context);
    void *context;
    uintptr_t thread_pointer;
} pending;

static void nothing(void)
{
}

__attribute__((used)) static void (*run_pending(void))(void)
{
    if (pending.thread_pointer == machine_thread_pointer()) {
        const struct link_map *first = tool_host->handle;
        while (first->l_prev)
            first = first->l_prev;
        pending.work(first, pending.context);
    }
    return nothing;
}

__attribute__((visibility("default"), ifunc("run_pending"))) void perch_tool_under_lock(void);

void loader_lock_open(void)
{
    agent_tid = tool_thread_id(machine_thread_pointer());
    glibc_dlsym = tool_host->find_in_libc(GLIBC_MARK) ? LIBC(dlsym) : NULL;
}

bool loader_is_glibc(void)
{
    return glibc_dlsym;
}

/* They lie somewhere in the loader's private state, where the first is the one that we now hold. */
void loader_lock_find_owners(void)
{
    for (size_t i = 0; glibc_dlsym && !glibc_locks && i < libraries.count; i++) {
        const struct library *library = &libraries.items[i];
        struct dynamic_tables tables =
            library->present ? dynamic_tables_of(library) : (struct dynamic_tables){0};
        const ElfW(Sym) *state = dynamic_find(&tables, GLIBC_LOADER_MARK, NULL);
        for (size_t at = 0; state && at + 2 * sizeof(pthread_mutex_t) <= state->st_size; at += 8) {
            const pthread_mutex_t *pair = (const void *)(library->bias + state->st_value + at);
            if (pair[0].__data.__owner == agent_tid && pair[0].__data.__count == 1 &&
                pair[0].__data.__kind == PTHREAD_MUTEX_RECURSIVE &&
                pair[1].__data.__kind == PTHREAD_MUTEX_RECURSIVE) {
                glibc_locks = pair;
                glibc_state = (const void *)(library->bias + state->st_value);
            }
        }
    }
}

const void *loader_lock_state(void)
{
    return glibc_state;
}

/* Since 2.35 there is a third lock, for thread-local storage. */
const volatile uint64_t *loader_lock_successor(void)
{
    if (!glibc_locks)
        return NULL;
    size_t count = glibc_locks[2].__data.__kind == PTHREAD_MUTEX_RECURSIVE ? 3 : 2;
    return (const volatile void *)(glibc_locks + count);
}

enum lock_holder loader_lock_holder(void)
{
    int32_t self = tool_thread_id(machine_thread_pointer());
    if (self == agent_tid || (glibc_dlsym && !glibc_locks))
        return HELD_BY_CALLER;
    enum lock_holder holder = HELD_BY_NOBODY;
    for (size_t i = 0; glibc_locks && i < 2; i++) {
        int32_t owner = glibc_locks[i].__data.__owner;
        if (owner == self)
            return HELD_BY_CALLER;
        if (owner && owner != agent_tid)
            holder = HELD_BY_ANOTHER;
    }
    return holder;
}

void loader_lock_run(void (*work)(const struct link_map *first, void *context), void *context)
{
    pending.work = work;
    pending.context = context;
    pending.thread_pointer = machine_thread_pointer();
    if (glibc_dlsym)
        glibc_dlsym(tool_host->handle, "perch_tool_under_lock");
    else
        work(NULL, context);
    pending.thread_pointer = 0;
}
