#include "collect/linked_allocator.h"

#include "wire/heap_functions.h"

#define AS_NAME(name, action) #name,
static const char *const names[] = {ALLOCATOR_FUNCTIONS(AS_NAME)};

#define RUST_PREFIX "_rjem_"

static bool wants_module(struct chooser *chooser, const char *name, const char *program_name)
{
    (void)chooser, (void)name;
    return program_name;
}

/* No standard reserves the prefixes, so a name counts only beside the malloc of its family. */
static bool is_of_allocator(const struct module_code *code, const char *name)
{
    static const char *const prefixes[] = {"je_", "mi_", "tc_", RUST_PREFIX};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        char family_malloc[32];
        snprintf(family_malloc, sizeof family_malloc, "%smalloc*", prefixes[i]);
        if (starts_with(name, prefixes[i]))
            return module_code_defines(code, family_malloc);
    }
    /* Unless the program has its own malloc, its operator new leads to an import, and counts there.
     */
    return module_code_defines(code, "malloc");
}

static enum interest judge(struct chooser *chooser, const struct module_code *code,
                           const char *name, uint32_t *choice)
{
    (void)chooser;
    char renamed[64];
    const char *usual = name;
    if (starts_with(name, RUST_PREFIX)) {
        snprintf(renamed, sizeof renamed, "je_%s", name + strlen(RUST_PREFIX));
        usual = renamed;
    }
    for (*choice = 0; *choice < COUNT_OF(names); ++*choice)
        if (*usual == *names[*choice] && strcmp(usual, names[*choice]) == 0)
            return is_of_allocator(code, name) ? CHOSEN : NOT_CHOSEN;
    return NOT_CHOSEN;
}

/* Without these there would be nothing to see, or every block would look like a leak. */
static perch_error *check_essentials(const struct patcher *patcher)
{
    static const char *const essentials[] = {"malloc",    "free",    "je_malloc",  "je_free",
                                             "mi_malloc", "mi_free", "je_sdallocx"};
    for (const struct patch *patch = patcher->patches; patch < patcher->patches + patcher->count;
         patch++)
        for (size_t i = 0; patch->refusal && i < COUNT_OF(essentials); i++)
            if (strcmp(names[patch->choice], essentials[i]) == 0)
                return error_new(PERCH_ERROR_UNSUPPORTED,
                                 "the allocator's %s cannot be patched in process %d (%s); link "
                                 "the allocator as a shared library",
                                 essentials[i], patcher->target.process.pid,
                                 refusal_text(patch->refusal));
    return NULL;
}

static const char *find_caveat(const struct patcher *patcher)
{
    bool is_stripped = !patcher->module_count || patcher->modules->is_stripped;
    if (patcher->count && is_stripped)
        return "the program is stripped, so only the allocator's exported functions were patched; "
               "a block that is freed through another counts as live. Install its debug file";
    if (patcher->count)
        return NULL;
    return is_stripped ? "nothing was patched: the program is stripped, and exports no allocator. "
                         "If one is linked into it, install its debug file"
                       : "nothing was patched: the program has no allocator that perch knows "
                         "linked into it";
}

perch_error *linked_allocator_find(struct collector *collector, struct patcher *patcher,
                                   char **areas)
{
    struct chooser chooser = {wants_module, judge, false};
    perch_error *error = patching_choose(collector, patcher, "heap", &chooser);
    if (!error)
        error = error_as_refusal(check_essentials(patcher));
    patcher->caveat = find_caveat(patcher);
    return error || !patcher->count ? error : patcher_ask_for_areas(patcher, areas);
}

perch_error *linked_allocator_patch(struct collector *collector, struct patcher *patcher)
{
    perch_error *error = patcher->count ? patching_apply(collector, patcher) : NULL;
    return error ? error : check_essentials(patcher);
}
