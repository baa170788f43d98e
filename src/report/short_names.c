#include "report/short_names.h"

#include <stdio.h>

enum { SHORT_ENOUGH = 40, MOST_HINTS = 2, LONGEST_HINT = 32 };

static const char word_letters[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_#";

static uint64_t key_of(const char *text, size_t length)
{
    return table_key(hash_bytes(HASH_SEED, text, length), 0);
}

void short_names_add(struct short_names *names, const char *full)
{
    struct entry *entry = table_add(&names->index, key_of(full, strlen(full)));
    if (entry->value)
        return;
    struct short_name name = {must_have(strdup(full)), strlen(full) > SHORT_ENOUGH
                                                           ? name_skeleton(full)
                                                           : must_have(strdup(full))};
    *MUST_APPEND(names->items, names->count) = name;
    entry->value = names->count;
}

/* Moves to the next word, and returns its length, or 0 at the end. */
static size_t next_word(const char **at)
{
    *at += strcspn(*at, word_letters);
    return strspn(*at, word_letters);
}

/* Of the words that the fewest of the group have, the first; a number only if there is no other. */
static void add_hint(struct short_name *name, const struct table *holders, size_t group_size)
{
    const char *best = NULL;
    size_t best_length = 0, best_score = 2 * group_size, length;
    for (const char *at = name->full; (length = next_word(&at)); at += length) {
        size_t score = 2 * table_find(holders, key_of(at, length))->value + (length < 3);
        if (score < best_score) {
            best = at;
            best_length = length;
            best_score = score;
        }
    }
    if (!best)
        return;
    size_t kept = strlen(name->text);
    bool has_hint = kept && name->text[kept - 1] == ']' && strstr(name->text, " [");
    char *text = NULL;
    if (asprintf(&text, "%.*s%s%.*s]", (int)(kept - has_hint), name->text, has_hint ? ", " : " [",
                 (int)MIN(best_length, LONGEST_HINT), best) < 0)
        text = NULL;
    free(name->text);
    name->text = must_have(text);
}

static void add_hints(struct short_name **group, size_t count)
{
    struct table holders = {0}; /* from a word to how many names have it, and the last of them */
    for (size_t i = 0; i < count; i++) {
        size_t length;
        for (const char *at = group[i]->full; (length = next_word(&at)); at += length) {
            struct entry *entry = table_add(&holders, key_of(at, length));
            entry->value += entry->extra != i + 1;
            entry->extra = i + 1;
        }
    }
    for (size_t i = 0; i < count; i++)
        add_hint(group[i], &holders, count);
    table_free(&holders);
}

static void add_numbers(struct short_name **group, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char *text = NULL;
        if (asprintf(&text, "%s (%zu of %zu)", group[i]->text, i + 1, count) < 0)
            text = NULL;
        free(group[i]->text);
        group[i]->text = must_have(text);
    }
}

static int by_text(const void *left, const void *right)
{
    const struct short_name *a = *(struct short_name *const *)left,
                            *b = *(struct short_name *const *)right;
    int order = strcmp(a->text, b->text);
    return order ? order : strcmp(a->full, b->full);
}

void short_names_settle(struct short_names *names)
{
    AUTO_FREE struct short_name **sorted = must_have(calloc(names->count + 1, sizeof(void *)));
    for (size_t i = 0; i < names->count; i++)
        sorted[i] = &names->items[i];
    for (int round = 0; round <= MOST_HINTS; round++) {
        qsort(sorted, names->count, sizeof(void *), by_text);
        for (size_t first = 0, end = 0; first < names->count; first = end) {
            while (end < names->count && strcmp(sorted[end]->text, sorted[first]->text) == 0)
                end++;
            if (end - first > 1)
                (round < MOST_HINTS ? add_hints : add_numbers)(sorted + first, end - first);
        }
    }
}

const char *short_names_find(const struct short_names *names, const char *full)
{
    const struct entry *entry = table_find(&names->index, key_of(full, strlen(full)));
    return entry ? names->items[entry->value - 1].text : full;
}

void short_names_free(struct short_names *names)
{
    for (size_t i = 0; i < names->count; i++) {
        free(names->items[i].full);
        free(names->items[i].text);
    }
    free(names->items);
    table_free(&names->index);
}
