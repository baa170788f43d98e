/* The tools that change import tables in this process, whether or not they are attached now. */
#ifndef PERCH_TARGET_HOOKS_REGISTRY_H
#define PERCH_TARGET_HOOKS_REGISTRY_H

#include "target/common/tool.h"

#pragma GCC visibility push(hidden)

/* Beside the loader's functions, the stubs watch those that a large mapping could make fail. */
enum call_kind {
    CALL_UNWATCHED,
    CALL_OPEN,
    CALL_OPEN_IN_NAMESPACE,
    CALL_LOOKUP,
    CALL_SET_LIMIT,
    CALL_SET_PROCESS_LIMIT,
    CALL_LOCK_MEMORY,
};

static inline bool call_is_to_loader(enum call_kind kind)
{
    return kind >= CALL_OPEN && kind <= CALL_LOOKUP;
}

/* A call of dlopen, dlsym or their kin that is about to begin. */
struct loader_call {
    enum call_kind kind;
    const uintptr_t *arguments; /* the first four */
    uintptr_t *return_address;
    uint64_t place; /* the caller's stack pointer */
};

/* A tool of another release may share the registry. Change this whenever the structs here change.
 */
#define HOOKING_TOOL_LAYOUT UINT64_C(0x7065726368000005)

struct hooking_tool {
    uint64_t layout;
    _Atomic bool active;
    _Atomic bool has_patches; /* the attacher may have changed code for it */
    /* The function behind one of its stubs for the loader, or NULL if the value is none. */
    void *(*behind_loader_stub)(const void *value);
    /* The same for a hook that a forked child has inherited, and that no longer records. */
    void *(*behind_idle_hook)(void *value);
    /* Whether it needs every import of this name for itself. May be NULL. */
    bool (*claims)(const char *name);
    /* Whether a function of the module may still jump to the loader from a hook. May be NULL. */
    bool (*needs_loader_stubs)(uintptr_t start, uintptr_t end);
    /* One stub serves all tools, so it calls this for each. */
    void (*before_loader_call)(const struct loader_call *call);
};

/* False if there is no room. */
bool registry_join(const struct hooking_tool *tool);

bool registry_has_patches(void);

/* Steps through the tools. `*cursor` starts at 0. */
const struct hooking_tool *registry_next(size_t *cursor);

#pragma GCC visibility pop

#endif
