/*
 * Redirects the imports of every module, including those that are loaded later: at the program's
 * next dlsym, which is how it reaches a new library, or else at the agent's next tick.
 */
#ifndef PERCH_TARGET_HOOKS_IMPORTS_H
#define PERCH_TARGET_HOOKS_IMPORTS_H

#include "target/hooks/dynamic.h"
#include "target/hooks/registry.h"
#include "wire/trace.h"

#pragma GCC visibility push(hidden)

struct import {
    const char *name;
    void *target;
    const struct library *importer;
    const struct library *definer; /* NULL if unknown */
    const struct slot *slot;
    void *lazy_value; /* what the slot holds, if `target` is a prediction */
    bool is_guess;    /* its binding could still change before the first call */
};

/* Unless it says otherwise, a function here runs on the agent's thread, inside libraries_hold. */
struct import_client {
    /* Before the first hook. Returns what is in the way, or NULL. */
    const char *(*prepare)(void);
    /* May be NULL. Before the first hook in a module, which may have taken the place of another. */
    void (*before_new_library)(const struct library *library);
    /* A first filter, before the import is resolved. */
    bool (*wants_name)(const char *name);
    bool (*wants)(const struct import *import);
    /* A NULL hook leaves the import alone. */
    void *(*hook_for)(const struct import *import);
    void (*passed_over)(const struct import *import, enum verdict why);
    /* The function behind a hook, or NULL if the value is no hook of the client's. */
    void *(*original_of)(void *value);
    /*
     * Whether the hook of a guess has been called, which settles the binding. That call must look
     * at scope_epoch_checked. A client with NULL here is offered such a slot only once it is bound.
     */
    bool (*was_called)(void *hook);
    /* May be NULL. See struct hooking_tool. */
    bool (*needs_loader_stubs)(uintptr_t start, uintptr_t end);
    /* May be NULL. On the program's thread, and also after the detach. */
    void (*before_loader_call)(const struct loader_call *call);
    /* May be NULL. After each look at the modules, outside the hold, before a dlsym goes on. */
    void (*after_refresh)(void);
    /*
     * Its figures are wrong unless it sees every call. It also hooks a slot that the program reads
     * for the function's address, and a variable that starts with it. Other tools leave its names
     * to it.
     */
    bool needs_every_call;
    /* Only for such a client: the name of the function that a value is or hooks, or NULL. */
    const char *(*name_of)(void *value);
};

/*
 * Every attach calls this before it hooks or unhooks. A forked child still has its parent's hooks,
 * and a copy of its list that may be torn.
 */
void imports_start_afresh(void);

/* Returns what went wrong, or NULL. Even then, some hooks may be in place. */
const char *imports_hook(const struct import_client *client);
void imports_unhook(void);

/* The hooks only pass calls on in a child. Removing them needs a thread that it does not have. */
void imports_forget_parent(void);

#pragma GCC visibility pop

#endif
