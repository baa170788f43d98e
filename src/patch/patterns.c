#include "patch/patterns.h"

#include "base/table.h"
#include "stacks/demangle.h"

#include <fnmatch.h>
#include <libiberty/demangle.h>

enum { LONGEST_MANGLED = 2048 };

static bool wants_module(struct chooser *base, const char *name, const char *program_name)
{
    struct pattern_chooser *chooser = (struct pattern_chooser *)base;
    bool any = !chooser->has_inclusions;
    for (struct function_pattern *pattern = chooser->patterns;
         pattern < chooser->patterns + chooser->count; pattern++) {
        pattern->fits_module = !pattern->library || fnmatch(pattern->library, name, 0) == 0 ||
                               (program_name && fnmatch(pattern->library, program_name, 0) == 0);
        any |= pattern->fits_module && !pattern->excludes;
    }
    return any;
}

/* A C++ name is full of brackets and stars, so it may also be given just as it is printed. */
static bool matches(const char *glob, const char *name)
{
    return name && (fnmatch(glob, name, 0) == 0 || strcmp(glob, name) == 0);
}

/*
 * A function goes by its symbol, and by that without a compiler's suffix, such as ".isra.0". If
 * that is mangled, it also goes by its name in the source, with and without its parameters.
 */
static enum interest judge(struct chooser *base, const struct module_code *code, const char *name,
                           uint32_t *choice)
{
    (void)code;
    struct pattern_chooser *chooser = (struct pattern_chooser *)base;
    bool is_mangled =
        (starts_with(name, "_Z") || starts_with(name, "_R")) && strlen(name) <= LONGEST_MANGLED;
    AUTO_FREE char *whole = is_mangled ? demangle(name) : NULL;
    AUTO_FREE char *stem = strchr(name, '.') && !is_fragment(name)
                               ? must_have(strndup(name, strcspn(name, ".")))
                               : NULL;
    AUTO_FREE char *bare =
        is_mangled && !is_fragment(name) ? cplus_demangle_v3(stem ? stem : name, DMGL_ANSI) : NULL;
    enum interest interest = chooser->has_inclusions ? NOT_CHOSEN : CHOSEN;
    for (struct function_pattern *pattern = chooser->patterns;
         pattern < chooser->patterns + chooser->count; pattern++) {
        const char *glob = pattern->function;
        if (!pattern->fits_module || !(matches(glob, name) || matches(glob, stem) ||
                                       matches(glob, whole) || matches(glob, bare)))
            continue;
        pattern->has_matched = true;
        *choice = (uint32_t)(pattern - chooser->patterns);
        interest = pattern->excludes || interest == EXCLUDED ? EXCLUDED : CHOSEN;
    }
    return interest;
}

void pattern_chooser_init(struct pattern_chooser *chooser, const char *const *patterns)
{
    *chooser = (struct pattern_chooser){.base = {wants_module, judge, false}};
    for (; patterns && *patterns && chooser->count < TRACE_PATTERNS; patterns++) {
        bool excludes = **patterns == '!';
        const char *text = *patterns + excludes, *at = strchr(text, '@');
        size_t length = strcspn(text, "@");
        chooser->patterns[chooser->count++] = (struct function_pattern){
            .function = must_have(length ? strndup(text, length) : strdup("*")),
            .library = at ? at + 1 : NULL,
            .excludes = excludes};
        chooser->has_inclusions |= !excludes;
    }
}

void pattern_chooser_free(struct pattern_chooser *chooser)
{
    for (size_t i = 0; i < chooser->count; i++)
        free(chooser->patterns[i].function);
    chooser->count = 0;
}
