/* The trace tool: which imports to trace, and a stub for each. */
#include "target/trace/trace.h"

#include "target/hooks/imports.h"

#include <fnmatch.h>
#include <sys/prctl.h>

enum { LOOKUP_BITS = 15 };

static struct pattern {
    const char *function, *library;
    bool excludes;
} patterns[TRACE_PATTERNS];
static char pattern_text[TRACE_PATTERN_BYTES];
static size_t pattern_count;
static bool has_inclusions, only_listing;

/* A stub belongs for good to one name of one function. */
static uint64_t stub_keys[TRACE_FUNCTIONS];
static uint16_t stub_lookup[1 << LOOKUP_BITS]; /* plus one */
static uint32_t stub_count;

static bool matches_any(const char *const *globs, const char *text)
{
    while (*globs && fnmatch(*globs, text, 0) != 0)
        globs++;
    return *globs;
}

/* These return twice, switch stacks, go by their caller's address, or have their own convention. */
static bool is_unsafe(const char *name)
{
    static const char *const globs[] = {"*setjmp",
                                        "*longjmp",
                                        "__longjmp_chk",
                                        "vfork",
                                        "__vfork",
                                        "clone",
                                        "__clone",
                                        "*getcontext",
                                        "_ITM_beginTransaction",
                                        "setcontext",
                                        "swapcontext",
                                        "dlopen",
                                        "dlmopen",
                                        "dlsym",
                                        "dlvsym",
                                        "dl_iterate_phdr",
                                        "backtrace",
                                        "_Unwind_*",
                                        "__tls_get_addr",
                                        "mcount",
                                        "_mcount",
                                        "__fentry__",
                                        "__morestack*",
                                        "_dl_*",
                                        "__libc_start_main",
                                        "__arm_*",
                                        NULL};
    return matches_any(globs, name);
}

static bool is_runtime(const struct library *library)
{
    static const char *const globs[] = {
        "libc.so*",     "libc-*",        "libm.so*",    "libmvec.so*",   "libdl.so*",
        "librt.so*",    "libpthread*",   "libutil.so*", "ld-*",          "linux-vdso*",
        "libgcc_s.so*", "libstdc++.so*", "libc++.so*",  "libc++abi.so*", NULL};
    return library->is_program || matches_any(globs, library_name(library));
}

static bool wants_name(const char *name)
{
    for (size_t i = 0; i < pattern_count; i++)
        if (!patterns[i].excludes && fnmatch(patterns[i].function, name, 0) == 0)
            return true;
    return !has_inclusions;
}

static bool pattern_matches(const struct pattern *pattern, const struct import *import)
{
    return fnmatch(pattern->function, import->name, 0) == 0 &&
           (!pattern->library ||
            (import->definer && fnmatch(pattern->library, library_name(import->definer), 0) == 0));
}

static bool wants(const struct import *import)
{
    struct trace_stream *stream = tool_state->home;
    bool included = !has_inclusions && import->definer && !is_runtime(import->definer);
    bool excluded = false;
    for (size_t i = 0; i < pattern_count; i++) {
        if (pattern_matches(&patterns[i], import)) {
            stream->pattern_hits[i] = 1;
            *(patterns[i].excludes ? &excluded : &included) = true;
        }
    }
    return included && !excluded;
}

/* Returns the entry's offset plus one, or 0. Half of the room is kept for selected functions. */
static uint32_t add_to_catalog(const struct import *import, enum verdict verdict)
{
    struct trace_stream *stream = tool_state->home;
    const char *library = import->definer ? library_name(import->definer) : "";
    size_t at = stream->catalog_size, size = strlen(import->name) + strlen(library) + 3;
    if (at + size > TRACE_CATALOG_BYTES / (verdict == VERDICT_UNSELECTED ? 2 : 1))
        return 0;
    stream->catalog[at] = (char)verdict;
    stpcpy(stpcpy(stream->catalog + at + 1, import->name) + 1, library);
    stream->catalog_size = (uint32_t)(at + size);
    return (uint32_t)at + 1;
}

static void passed_over(const struct import *import, enum verdict why)
{
    add_to_catalog(import, why);
}

/* Returns TRACE_FUNCTIONS if all stubs are taken. */
static uint32_t find_stub(const struct import *import)
{
    uint64_t key = (uintptr_t)import->target;
    for (const char *c = import->name; *c; c++)
        key = key * 131 + (unsigned char)*c;
    size_t at = spread_bits(key, LOOKUP_BITS);
    for (; stub_lookup[at]; at = (at + 1) % COUNT_OF(stub_lookup))
        if (stub_keys[stub_lookup[at] - 1] == key &&
            trace_targets[stub_lookup[at] - 1] == import->target)
            return stub_lookup[at] - 1U;
    if (stub_count == TRACE_FUNCTIONS)
        return stub_count;
    stub_keys[stub_count] = key;
    trace_targets[stub_count] = import->target;
    stub_lookup[at] = (uint16_t)++stub_count;
    return stub_count - 1;
}

static void *hook_for(const struct import *import)
{
    struct trace_stream *stream = tool_state->home;
    if (is_unsafe(import->name) || only_listing) {
        passed_over(import, is_unsafe(import->name) ? VERDICT_UNSAFE : VERDICT_TRACED);
        return NULL;
    }
    uint32_t stub = find_stub(import);
    if (stub < TRACE_FUNCTIONS && !stream->catalog_entry[stub])
        stream->catalog_entry[stub] = add_to_catalog(import, VERDICT_TRACED);
    if (stub < TRACE_FUNCTIONS && stream->catalog_entry[stub])
        return trace_stubs + (size_t)stub * MACHINE_STUB_SIZE;
    passed_over(import, VERDICT_NO_ROOM);
    return NULL;
}

static void *original_of(void *value)
{
    size_t stub = ((uintptr_t)value - (uintptr_t)trace_stubs) / MACHINE_STUB_SIZE;
    return stub < TRACE_FUNCTIONS ? trace_targets[stub] : NULL;
}

/* One pattern a line. */
static void read_patterns(const char *text)
{
    stpcpy(pattern_text, text && strlen(text) < sizeof pattern_text ? text : "");
    pattern_count = 0;
    has_inclusions = false;
    for (char *rest = pattern_text, *line;
         pattern_count < TRACE_PATTERNS && (line = strsep(&rest, "\n")) && *line;) {
        bool excludes = *line == '!';
        line += excludes;
        const char *function = strsep(&line, "@");
        patterns[pattern_count++] = (struct pattern){*function ? function : "*", line, excludes};
        has_inclusions |= !excludes;
    }
}

int perch_tool_attach(const struct perch_tool_host *host)
{
    static const struct import_client client = {wants_name,  wants,       hook_for,
                                                passed_over, original_of, true};
    if (!tool_open(host, sizeof(struct trace_stream)))
        return 1;
    int counter = PR_TSC_ENABLE;
    prctl(PR_GET_TSC, &counter);
    read_patterns(host->option(host, "patterns"));
    only_listing = tool_number_option("list");
    trace_keeps_timeline = tool_number_option("timeline");
    if (counter == PR_TSC_ENABLE && imports_hook(&client)) {
        /* Only now, so that the counts of all functions cover the same time. */
        tool_begin();
        return 0;
    }
    tool_close();
    return tool_fail(counter == PR_TSC_ENABLE
                         ? "the target is out of memory"
                         : "the target has forbidden itself the cycle counter");
}

int perch_tool_detach(void)
{
    tool_close();
    imports_unhook();
    return 0;
}
