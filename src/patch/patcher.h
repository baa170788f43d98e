/*
 * Patching one process for one tool. In order: open and choose; attach the tool, which maps the
 * areas that were asked for; apply; and restore. docs/patching.md says why each step is safe.
 */
#ifndef PERCH_PATCH_PATCHER_H
#define PERCH_PATCH_PATCHER_H

#include "patch/module_code.h"
#include "patch/patch.h"
#include "process/target.h"
#include "session/patch_areas.h"

struct patched_module {
    char *name;
    uint64_t header, header_hash; /* tell it from one that has taken its place */
    struct range code;
    bool is_stripped; /* only its exports have names */
};

struct patcher {
    const char *tool;
    bool numbers_slots; /* a slot's number is its own, and not the chooser's */
    struct target target;
    struct all_threads threads;
    pid_t agent_tid;

    struct patched_module *modules;
    size_t module_count;
    struct patch *patches; /* in order of address; also those that were refused */
    size_t count;
    uint64_t *excluded; /* the addresses of functions that the chooser ruled out */
    size_t excluded_count;

    struct patch_areas areas;
    uint32_t number_limit; /* no slot of this tool's will have this number, or a higher one */
    size_t written, restored, lost, left_by_another;
    uint64_t patch_pause, restore_pause;
    const char *caveat; /* the tool's note on what the patches cannot show, or NULL */
};

enum interest { NOT_CHOSEN, CHOSEN, EXCLUDED };

struct chooser {
    /* Before its symbols are read. The program has a second name: the one that it was run by. */
    bool (*wants_module)(struct chooser *chooser, const char *name, const char *program_name);
    /* Called for each name of each function. It may set a number, which the patch keeps. */
    enum interest (*judge)(struct chooser *chooser, const struct module_code *code,
                           const char *name, uint32_t *choice);
    bool only_names; /* whether they could be patched is of no interest */
};

/* Changes nothing. The struct must not move afterwards. Free it also after an error. */
MUST_CHECK perch_error *patcher_open(struct patcher *patcher, pid_t pid, const char *tool);
void patcher_free(struct patcher *patcher);

/* The error for a processor on which nothing can be patched, or NULL. */
MUST_CHECK perch_error *patcher_check_machine(void);

/* Undoes what an earlier perch has left, which would otherwise count as another tool's change. */
MUST_CHECK perch_error *patcher_clean_up(struct patcher *patcher);

void patcher_choose(struct patcher *patcher, struct chooser *chooser);

/* The tool's option that asks for the areas which are lacking. The caller frees it. */
MUST_CHECK perch_error *patcher_ask_for_areas(struct patcher *patcher, char **option);

/* A function that cannot be patched after all gets a refusal, which is no error. */
MUST_CHECK perch_error *patcher_apply(struct patcher *patcher, uint64_t hook, pid_t agent_tid);

/* A process that has gone needs no restoring. */
MUST_CHECK perch_error *patcher_restore(struct patcher *patcher);

#endif
