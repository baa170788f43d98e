/* What `--patch` has changed in a process, by the record in that process, and undoing it. */
#ifndef PERCH_SESSION_PATCH_AREAS_H
#define PERCH_SESSION_PATCH_AREAS_H

#include "process/maps.h"
#include "session/all_threads.h"
#include "wire/patch.h"

struct area_copy {
    uint64_t address;
    size_t size, slot_count;
    struct patch_area *content;
};

struct patch_areas {
    struct area_copy *items;
    size_t count;
};

/* Those of one tool, such as "trace", or of all with "". Free them also after an error. */
MUST_CHECK perch_error *patch_areas_read(struct patch_areas *areas, const struct process *process,
                                         const struct maps *maps, const char *tool);
void patch_areas_free(struct patch_areas *areas);

/* Whether the agent that an area names is still at work. */
bool patch_head_is_live(const struct patch_head *head, pid_t pid);

/* Whether some function in `code` is patched now. */
bool patches_are_in(const struct process *process, const struct maps *maps, struct range code);

/*
 * Puts back the code that was patched for the agent `agent_tid`, and any whose agent has gone.
 * Stops no thread if there is none. Adds the number of functions to `*count`.
 */
MUST_CHECK perch_error *patches_restore(struct all_threads *threads, const struct maps *maps,
                                        pid_t agent_tid, size_t *count);

/* The same for those alone whose agent has gone, as when perch was killed. */
MUST_CHECK perch_error *patches_restore_abandoned(const struct process *process, size_t *count);

#endif
