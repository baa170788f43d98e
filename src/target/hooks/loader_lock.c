/*
 * glibc has no call that takes this lock for us. But dlsym holds it while it asks an indirect
 * function's resolver for the address, so the tool looks up one of its own.
 */
#include "target/hooks/loader_lock.h"

#include <dlfcn.h>

static __typeof__(&dlsym) glibc_dlsym;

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
    glibc_dlsym = tool_host->find_in_libc("gnu_get_libc_version") ? LIBC(dlsym) : NULL;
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
