/* The tools that change import tables in this process, whether or not they are attached now. */
#ifndef PERCH_TARGET_HOOKS_REGISTRY_H
#define PERCH_TARGET_HOOKS_REGISTRY_H

#include "target/common/tool.h"

#pragma GCC visibility push(hidden)

/* A call of dlopen, dlsym or their kin that is about to begin. */
struct loader_call {
    bool is_lookup;
    const uintptr_t *arguments; /* the first two */
    uintptr_t *return_address;
    uint64_t place; /* the caller's stack pointer */
};

/* A tool of another release may share the registry. Change this whenever the structs here change.
 */
#define HOOKING_TOOL_LAYOUT UINT64_C(0x7065726368000003)

struct hooking_tool {
    uint64_t layout;
    _Atomic bool active;
    /* The function behind one of its stubs for the loader, or NULL if the value is none. */
    void *(*behind_loader_stub)(const void *value);
    /* Whether it needs every import of this name for itself. May be NULL. */
    bool (*claims)(const char *name);
    /* Whether a function of the module may still jump to the loader from a hook. May be NULL. */
    bool (*needs_loader_stubs)(uintptr_t start, uintptr_t end);
    /* One stub serves all tools, so it calls this for each. */
    void (*before_loader_call)(const struct loader_call *call);
};

/* False if there is no room. */
bool registry_join(const struct hooking_tool *tool);

/* Steps through the tools. `*cursor` starts at 0. */
const struct hooking_tool *registry_next(size_t *cursor);

#pragma GCC visibility pop

#endif
