/*
 * Where glibc's loader would bind a lazy slot. This follows the importer's own search order, which
 * RTLD_DEEPBIND, RTLD_GLOBAL and -Bsymbolic all shape. It runs inside libraries_hold.
 */
#ifndef PERCH_TARGET_HOOKS_BINDING_H
#define PERCH_TARGET_HOOKS_BINDING_H

#include "target/hooks/dynamic.h"

#pragma GCC visibility push(hidden)

/* For one importer, during one hold. Starts zeroed but for that. */
struct binder {
    struct library *importer;
    struct library *scope;         /* the first module to search */
    const struct library *definer; /* of the latest prediction */
    bool has_scope, has_dependencies;
};

/* Once for each attach. */
void binding_open(void);

/* Whether a dlopen or a dlclose could outdate a prediction that has just been made. */
bool binding_may_change(const struct binder *binder);

/* Changes with the module's search order. Valid after a prediction has succeeded. */
uint64_t binding_scope_check(const struct library *library);

/* NULL where only the loader can tell, or where its binding would add a dependency. */
void *binding_predict(struct binder *binder, const struct slot *slot);

#pragma GCC visibility pop

#endif
