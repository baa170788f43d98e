/* Chooses functions by the patterns of `perch trace`. */
#ifndef PERCH_PATCH_PATTERNS_H
#define PERCH_PATCH_PATTERNS_H

#include "patch/patcher.h"
#include "wire/trace.h"

struct pattern_chooser {
    struct chooser base;
    struct function_pattern {
        char *function;
        const char *library; /* or NULL */
        bool excludes, fits_module;
        bool has_matched;
    } patterns[TRACE_PATTERNS];
    size_t count;
    bool has_inclusions; /* without any, every function is chosen */
};

/* `patterns` ends with NULL, or is NULL. */
void pattern_chooser_init(struct pattern_chooser *chooser, const char *const *patterns);
void pattern_chooser_free(struct pattern_chooser *chooser);

#endif
