#include "collect/trace/catalog.h"

#include "base/text.h"
#include "stacks/demangle.h"

#include <ctype.h>

enum { MOST_SUGGESTIONS = 4, LONGEST_COMPARED = 96, MOST_NAMED = 12 };

static const struct {
    char verdict;
    const char *reason;
} reasons[] = {
    {VERDICT_UNSAFE, "cannot be wrapped safely"},
    {VERDICT_ADDRESS_TAKEN,
     "a module also takes its address, so that module's calls are seen only with --patch"},
    {VERDICT_OTHER_TOOL, "hooked by another of perch's tools"},
    {VERDICT_REDIRECTED,
     "the import leads to another function, as where the program has a hook of its own"},
    {VERDICT_NO_ROOM, "past the limit of 131,072 functions, or of the memory for their names"},
    {VERDICT_SEALED, "its import table cannot be written"},
    {VERDICT_UNBOUND, "not bound yet; traced within 0.1 s of its first call"},
};

static size_t copy_string(const struct trace_view *view, size_t at, size_t end, char *to,
                          size_t size)
{
    at = MIN(at, end);
    text_copy(to, size, view->catalog + at, end - at);
    return at + strnlen(view->catalog + at, end - at) + 1;
}

bool catalog_read(const struct trace_view *view, size_t *offset, struct catalog_entry *entry)
{
    size_t claimed = view->stream->catalog_size, end = MIN(claimed, view->catalog_limit);
    if (*offset >= end)
        return false;
    entry->verdict = view->catalog[*offset];
    *offset = copy_string(view, *offset + 1, end, entry->name, sizeof entry->name);
    *offset = copy_string(view, *offset, end, entry->library, sizeof entry->library);
    return true;
}

/* Moves on to the next entry with this verdict, and reads only that. */
static bool read_next_with(const struct trace_view *view, size_t *offset, char verdict,
                           struct catalog_entry *entry)
{
    size_t claimed = view->stream->catalog_size, end = MIN(claimed, view->catalog_limit);
    while (*offset < end && view->catalog[*offset] != verdict) {
        ++*offset;
        for (int string = 0; string < 2 && *offset < end; string++)
            *offset += strnlen(view->catalog + *offset, end - *offset) + 1;
    }
    return catalog_read(view, offset, entry);
}

/* Modules may have bound one name to several libraries. */
static bool is_new(struct table *seen, const struct catalog_entry *entry)
{
    uint64_t hash = hash_bytes(HASH_SEED, entry->name, strlen(entry->name));
    return !table_add(seen, table_key(hash, (uint64_t)entry->verdict))->value++;
}

static const char *reason_for(char verdict)
{
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (reasons[i].verdict == verdict)
            return reasons[i].reason;
    return NULL;
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void listing_add(struct listing *listing, const char *name, const char *library, const char *reason)
{
    AUTO_FREE char *plain = demangle(name);
    bool mangled = strcmp(plain, name) != 0;
    if (asprintf(MUST_APPEND(listing->lines, listing->count), "%s@%s%s%s%s%s", name, library,
                 mangled ? "  " : "", mangled ? text_clean(plain) : "", reason ? "  # " : "",
                 reason ? reason : "") < 0)
        listing->count--;
}

void catalog_print(const struct trace_view *view, struct listing *listing, FILE *file)
{
    struct table seen = {0};
    struct catalog_entry entry;
    for (size_t at = 0; catalog_read(view, &at, &entry);)
        if (entry.verdict != VERDICT_UNSELECTED && is_new(&seen, &entry))
            listing_add(listing, entry.name, entry.library, reason_for(entry.verdict));
    table_free(&seen);
    if (!listing->lines)
        return;
    qsort(listing->lines, listing->count, sizeof *listing->lines, compare_lines);
    for (size_t i = 0; i < listing->count; i++) {
        fprintf(file, "%s\n", listing->lines[i]);
        free(listing->lines[i]);
    }
    free(listing->lines);
}

/* The fewest edits that turn `word` into some part of `name`, whatever the case. */
static size_t distance_within(const char *word, const char *name)
{
    size_t length = MIN(strlen(word), LONGEST_COMPARED), column[LONGEST_COMPARED + 1];
    for (size_t i = 0; i <= length; i++)
        column[i] = i;
    size_t best = length;
    for (; *name; name++) {
        for (size_t i = 1, diagonal = 0; i <= length; i++) {
            size_t changed =
                diagonal + (tolower((unsigned char)word[i - 1]) != tolower((unsigned char)*name));
            diagonal = column[i];
            column[i] = MIN(changed, MIN(column[i], column[i - 1]) + 1);
        }
        best = MIN(best, column[length]);
    }
    return best;
}

struct suggestion {
    size_t score;
    char name[128];
};

static void consider(struct suggestion best[MOST_SUGGESTIONS], const char *word, const char *name)
{
    size_t distance = distance_within(word, name);
    struct suggestion candidate = {distance * 4096 + strlen(name), ""};
    text_copy(candidate.name, sizeof candidate.name, name, SIZE_MAX);
    for (size_t i = 0; distance <= strlen(word) / 3 && i < MOST_SUGGESTIONS; i++) {
        if (strcmp(best[i].name, candidate.name) == 0)
            return;
        if (!best[i].name[0] || candidate.score < best[i].score) {
            memmove(best + i + 1, best + i, (MOST_SUGGESTIONS - 1 - i) * sizeof *best);
            best[i] = candidate;
            return;
        }
    }
}

static perch_error *explain_miss(const struct trace_view *view, pid_t pid, const char *pattern,
                                 const char *advice)
{
    char word[LONGEST_COMPARED + 1] = "", near[1024] = "";
    for (size_t i = 0, used = 0; pattern[i] && pattern[i] != '@' && used < LONGEST_COMPARED; i++)
        if (!strchr("*?[]", pattern[i]))
            word[used++] = pattern[i];
    struct suggestion best[MOST_SUGGESTIONS] = {0};
    struct catalog_entry entry;
    for (size_t at = 0; catalog_read(view, &at, &entry);) {
        char full[sizeof entry];
        snprintf(full, sizeof full, "%s%s%s", entry.name, *entry.library ? "@" : "", entry.library);
        consider(best, word, strchr(pattern, '@') ? full : entry.name);
    }
    for (size_t i = 0, used = 0; i < MOST_SUGGESTIONS && best[i].name[0]; i++)
        used += (size_t)snprintf(near + used, sizeof near - used, "%s%s",
                                 i ? ", " : "; did you mean ", best[i].name);
    return error_new(PERCH_ERROR_NOT_FOUND,
                     "'%s' matches no function that process %d imports%s%s%s", pattern, pid, near,
                     *near ? "? " : "; ", advice);
}

perch_error *catalog_check(const struct trace_view *view, pid_t pid, const char *const *patterns,
                           const char *advice)
{
    for (size_t i = 0; patterns && patterns[i]; i++)
        if (*patterns[i] != '!' && !view->stream->pattern_hits[i])
            return explain_miss(view, pid, patterns[i], advice);
    struct catalog_entry entry, refused = {0};
    for (size_t at = 0; catalog_read(view, &at, &entry);) {
        if (entry.verdict == VERDICT_TRACED || entry.verdict == VERDICT_UNBOUND)
            return NULL;
        if (reason_for(entry.verdict))
            refused = entry;
    }
    if (refused.verdict)
        return error_new(PERCH_ERROR_NOT_FOUND,
                         "nothing that was selected in process %d can be traced; %s: %s", pid,
                         refused.name, reason_for(refused.verdict));
    return error_new(
        PERCH_ERROR_NOT_FOUND,
        "nothing is selected in process %d: by default the C and C++ runtimes are left "
        "out; name functions with -e, such as -e '*'",
        pid);
}

void catalog_write_notes(const struct trace_view *view, struct collector *collector)
{
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        struct table seen = {0};
        struct catalog_entry entry;
        char names[MOST_NAMED * 104 + 32] = "";
        size_t used = 0;
        for (size_t at = 0; read_next_with(view, &at, reasons[i].verdict, &entry);)
            if (is_new(&seen, &entry) && seen.count <= MOST_NAMED)
                used += (size_t)snprintf(names + used, sizeof names - used, "%s%.100s",
                                         used ? ", " : "", entry.name);
        if (seen.count > MOST_NAMED)
            snprintf(names + used, sizeof names - used, " and %zu more", seen.count - MOST_NAMED);
        if (seen.count)
            collector_note(collector, "left alone (%s): %s", reasons[i].reason, names);
        table_free(&seen);
    }
}
