#include "target/trace/selection.h"

#include "target/hooks/word_map.h"
#include "target/patch/areas.h"
#include "target/trace/trace.h"
#include "wire/unsafe_names.h"

#include <fnmatch.h>
#include <locale.h>

static struct pattern {
    const char *function, *library;
    bool excludes;
} patterns[TRACE_PATTERNS];
static char pattern_text[TRACE_PATTERN_BYTES];
static size_t pattern_count;
static bool has_inclusions;
static struct word_map entries; /* the attacher's word on the function at an address */
static bool has_demangled_matches;
static __typeof__(&fnmatch) libc_fnmatch;

/* The lists here are tried on every import, and need only a star at either end. */
static bool matches_simple(const char *glob, const char *text, size_t length)
{
    if (*glob == '*') {
        size_t tail = strlen(++glob);
        return length >= tail && strcmp(text + length - tail, glob) == 0;
    }
    while (*glob && *glob == *text)
        glob++, text++;
    return *glob == '*' || *glob == *text;
}

static bool matches_any(const char *const *globs, const char *text)
{
    size_t length = strlen(text);
    while (*globs && !matches_simple(*globs, text, length))
        globs++;
    return *globs;
}

bool is_unsafe_to_wrap(const char *name)
{
    static const char *const globs[] = {UNSAFE_TO_WRAP, NULL};
    /* A Go function's name has its package and a dot. Go passes an argument in the stub's register.
     */
    for (const char *next = name; *next; next++)
        if (*next == '.')
            return true;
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

/* Fortran's MPI_Send is mpi_send_, mpi_send__, mpi_send_f08_ or mpi_send_f08ts_. */
static bool matches_fortran_binding(const char *glob, const char *name)
{
    static const char *const endings[] = {"*_f08ts_", "*_f08_", "*__", "*_", NULL};
    char plain[64];
    const char *const *ending = endings;
    if (!starts_with(glob, "MPI") || !starts_with(name, "mpi") || strlen(name) >= sizeof plain)
        return false;
    while (*ending && !matches_simple(*ending, name, strlen(name)))
        ending++;
    if (!*ending)
        return false;
    *(stpcpy(plain, name) - strlen(*ending + 1)) = '\0';
    return libc_fnmatch(glob, plain, FNM_CASEFOLD) == 0;
}

static bool matches_name(const char *glob, const char *name)
{
    return libc_fnmatch(glob, name, 0) == 0 || matches_fortran_binding(glob, name);
}

/* A binding that goes on to the C function would count the same call again. */
static bool is_inside_mpi_binding(const struct pattern *pattern, const struct import *import)
{
    return starts_with(pattern->function, "MPI") && !import->importer->is_program &&
           (library_defines(import->importer, "mpi_init_") ||
            library_defines(import->importer, "mpi_init_f08_"));
}

static bool name_may_be_included(const char *name)
{
    for (size_t i = 0; i < pattern_count; i++)
        if (!patterns[i].excludes && matches_name(patterns[i].function, name))
            return true;
    return !has_inclusions;
}

bool selection_may_have(const char *name)
{
    return name_may_be_included(name) || (has_demangled_matches && *name == '_');
}

static bool pattern_matches(const struct pattern *pattern, const struct import *import)
{
    return matches_name(pattern->function, import->name) &&
           !is_inside_mpi_binding(pattern, import) &&
           (!pattern->library ||
            (import->definer &&
             libc_fnmatch(pattern->library, library_name(import->definer), 0) == 0));
}

/* Only the loader knows which library it leads to. Taking it gets it named as one that waits. */
static bool may_match_once_bound(const struct import *import)
{
    return !import->target && name_may_be_included(import->name);
}

/* A module that is opened again tends to get its old address, but not its jumps into our areas. */
static bool has_its_patch(const struct import *import)
{
    if (!import->definer || !import->definer->is_late ||
        !library_code_is_readable(import->target, MACHINE_PATCH_BYTES))
        return true;
    const void *destination = machine_patch_target(import->target);
    return destination && !libraries_at(destination);
}

bool selection_has(const struct import *import)
{
    bool included = may_match_once_bound(import) ||
                    (!has_inclusions && import->definer && !is_runtime(import->definer));
    uint64_t entry = import->target ? word_map_get(&entries, (uintptr_t)import->target) : 0;
    bool excluded = entry == ENTRY_LEFT_ALONE || (entry == ENTRY_PATCHED && has_its_patch(import));
    if (entry >= ENTRY_OF_PATTERN) {
        trace_view.stream->pattern_hits[(entry - ENTRY_OF_PATTERN) % TRACE_PATTERNS] = 1;
        included = true;
    }
    for (size_t i = 0; i < pattern_count; i++) {
        if (pattern_matches(&patterns[i], import)) {
            trace_view.stream->pattern_hits[i] = 1;
            *(patterns[i].excludes ? &excluded : &included) = true;
        }
    }
    return included && !excluded;
}

/* Ends the text at the first `separator`, and returns what follows it, or NULL. */
static char *split(char *text, char separator)
{
    while (*text && *text != separator)
        text++;
    if (!*text)
        return NULL;
    *text = '\0';
    return text + 1;
}

void selection_read(const char *text)
{
    libc_fnmatch = LIBC(fnmatch);
    /* In another locale it may allocate, and we call it under the loader's lock. */
    LIBC(uselocale)(LIBC(newlocale)(LC_ALL_MASK, "C", NULL));
    stpcpy(pattern_text, text && strlen(text) < sizeof pattern_text ? text : "");
    pattern_count = 0;
    has_inclusions = false;
    for (char *line = pattern_text, *next; line && *line && pattern_count < TRACE_PATTERNS;
         line = next) {
        next = split(line, '\n');
        bool excludes = *line == '!';
        const char *library = split(line, '@'), *function = line + excludes;
        patterns[pattern_count++] = (struct pattern){*function ? function : "*", library, excludes};
        has_inclusions |= !excludes;
    }
}

bool selection_read_entries(const char *text)
{
    /* A forked child has a copy of its parent's, which may be torn. */
    entries = (struct word_map){0};
    has_demangled_matches = false;
    for (uint64_t address; (address = next_number(&text));) {
        uint64_t *entry = word_map_at(&entries, address);
        if (!entry)
            return false;
        *entry = next_number(&text);
        has_demangled_matches |= *entry >= ENTRY_OF_PATTERN;
    }
    return true;
}

void selection_close(void)
{
    word_map_free(&entries);
}
