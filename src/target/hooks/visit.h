/* One pass over one module's slots, which puts hooks in or takes them out. */
#ifndef PERCH_TARGET_HOOKS_VISIT_H
#define PERCH_TARGET_HOOKS_VISIT_H

#include "target/hooks/imports.h"

#pragma GCC visibility push(hidden)

/* Once for each attach. `tool` is the client's own entry in the registry. */
void visits_open(const struct import_client *client, const struct hooking_tool *tool);
void visits_close(void);
void visits_forget_parent(void);

/* Each of these is work for libraries_hold, and takes a struct library. */
void visit_library(void *argument);
void visit_if_scope_has_changed(void *argument);
void visit_for_loader_stubs(void *argument);
void visit_to_restore(void *argument);

#pragma GCC visibility pop

#endif
