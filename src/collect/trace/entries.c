/* Functions that are selected by their own symbols: to be patched, or to explain a miss. */
#include "collect/patching.h"
#include "collect/trace/catalog.h"
#include "collect/trace/tracer.h"

#include <inttypes.h>

static bool is_mangled(const char *name)
{
    return starts_with(name, "_Z") || starts_with(name, "_R");
}

/* Only a name as its source spells it has these. */
static bool has_source_names(const char *const *patterns)
{
    while (patterns && *patterns && !strstr(*patterns, "::") && !strpbrk(*patterns, "(<"))
        patterns++;
    return patterns && *patterns;
}

static void find_names(struct trace_collector *trace)
{
    if (trace->chooser.base.only_names)
        return;
    trace->chooser.base.only_names = true;
    if (error_discard(patcher_open(&trace->patcher, trace->base.pid, "trace")))
        patcher_choose(&trace->patcher, &trace->chooser.base);
}

/*
 * The tool cannot demangle, so it is told which functions the patterns select or exclude by such a
 * name. It also leaves the imports of a patched function alone, or their calls would count twice.
 */
static char *describe_imports(const struct trace_collector *trace)
{
    const struct patcher *patcher = &trace->patcher;
    char *option;
    size_t size;
    FILE *text = must_have(open_memstream(&option, &size));
    fputs("entries=", text);
    for (size_t i = 0; i < patcher->excluded_count; i++)
        fprintf(text, "%" PRIu64 " %d ", patcher->excluded[i], ENTRY_LEFT_ALONE);
    for (const struct patch *patch = patcher->patches; patch < patcher->patches + patcher->count;
         patch++) {
        if (settings_of(trace)->patch && !patch->refusal)
            fprintf(text, "%" PRIu64 " %d ", patch->start, ENTRY_PATCHED);
        else if (trace->chooser.has_inclusions && is_mangled(patch->name))
            fprintf(text, "%" PRIu64 " %u ", patch->start, ENTRY_OF_PATTERN + patch->choice);
    }
    fclose(text);
    return option;
}

perch_error *trace_choose_entries(struct trace_collector *trace, struct entry_options *options)
{
    const struct trace_settings *settings = settings_of(trace);
    struct patcher *patcher = &trace->patcher;
    perch_error *error = NULL;
    pattern_chooser_init(&trace->chooser, settings->patterns);
    if (settings->patch)
        error = patching_choose(&trace->base, patcher, "trace", &trace->chooser.base);
    else if (has_source_names(settings->patterns))
        find_names(trace);
    patcher->numbers_slots = true;
    if (!error && settings->patch && !settings->list)
        error = patcher_ask_for_areas(patcher, &options->areas);
    if (error)
        return error;
    options->areas = options->areas ? options->areas : must_have(strdup("no-areas=1"));
    options->entries = describe_imports(trace);
    snprintf(options->slots, sizeof options->slots, "slots=%u", patcher->number_limit);
    return NULL;
}

perch_error *trace_patch_entries(struct trace_collector *trace)
{
    const struct trace_settings *settings = settings_of(trace);
    if (!settings->patch) {
        /* The explanation may be wanted only when the process has gone. */
        if (!error_discard(catalog_check(&trace->view, trace->base.pid, settings->patterns, "")))
            find_names(trace);
        return NULL;
    }
    bool all_match = true;
    for (size_t i = 0; i < trace->chooser.count; i++) {
        trace->view.stream->pattern_hits[i] |= trace->chooser.patterns[i].has_matched;
        all_match &= trace->view.stream->pattern_hits[i] || trace->chooser.patterns[i].excludes;
    }
    if (settings->list || !(all_match || settings->allow_unmatched))
        return NULL;
    perch_error *error = patching_apply(&trace->base, &trace->patcher);
    for (size_t i = 0; i < trace->patcher.count; i++)
        if (trace->patcher.patches[i].is_written)
            table_add(&trace->patched, trace_slot_function(trace->patcher.patches[i].number) + 1)
                ->value = i;
    return error;
}

const struct patch *trace_patch_of(const struct trace_collector *trace, uint32_t function)
{
    const struct entry *known = table_find(&trace->patched, function + 1);
    return known ? &trace->patcher.patches[known->value] : NULL;
}

static size_t first_miss(const struct trace_collector *trace)
{
    size_t i = 0;
    while (i < trace->chooser.count &&
           (trace->chooser.patterns[i].excludes || trace->view.stream->pattern_hits[i]))
        i++;
    return i;
}

perch_error *trace_check_selection(const struct trace_collector *trace, const char *advice)
{
    const struct trace_settings *settings = settings_of(trace);
    const struct patcher *patcher = &trace->patcher;
    size_t miss = first_miss(trace);
    bool has_miss = miss < trace->chooser.count;
    if (settings->patch && !has_miss && (settings->list ? patcher->count : patcher->written))
        return NULL;
    char fuller[512];
    if (settings->patch)
        snprintf(fuller, sizeof fuller,
                 "nor does it match a symbol, which a stripped module has "
                 "only in its debug file; %s",
                 advice);
    else if (has_miss && trace->chooser.patterns[miss].has_matched)
        snprintf(fuller, sizeof fuller,
                 "it matches a function inside a module, which --patch can "
                 "trace by changing its code; %s",
                 advice);
    else
        snprintf(fuller, sizeof fuller, "%s", advice);
    perch_error *error = catalog_check(&trace->view, trace->base.pid, settings->patterns, fuller);
    if (!error || !settings->patch || has_miss || !patcher->count)
        return error;
    perch_error_free(error);
    return error_new(
        PERCH_ERROR_NOT_FOUND, "nothing that was selected in process %d can be traced; %.300s: %s",
        trace->base.pid, patcher->patches->name, refusal_text(patcher->patches->refusal));
}

void trace_print_catalog(struct collector *collector, FILE *file)
{
    const struct trace_collector *trace = (struct trace_collector *)collector;
    const struct patcher *patcher = &trace->patcher;
    struct listing listing = {0};
    for (size_t i = 0; settings_of(trace)->patch && i < patcher->count; i++) {
        const struct patch *patch = &patcher->patches[i];
        char reason[128];
        if (patch->refusal)
            snprintf(reason, sizeof reason, "not patched: %s", refusal_text(patch->refusal));
        listing_add(&listing, patch->name, patcher->modules[patch->module].name,
                    patch->refusal ? reason : NULL);
    }
    catalog_print(&trace->view, &listing, file);
}
