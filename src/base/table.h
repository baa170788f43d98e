/* A hash table from a word other than 0 to two words. */
#ifndef PERCH_BASE_TABLE_H
#define PERCH_BASE_TABLE_H

#include "base/util.h"

struct entry {
    uint64_t key, value, extra;
};

struct table {
    struct entry *entries; /* an empty one has key 0 */
    size_t capacity, count;
};

/* An entry is valid until the next table_add or table_remove. */
struct entry *table_find(const struct table *table, uint64_t key);

/* Finds the entry, or adds a zeroed one. */
struct entry *table_add(struct table *table, uint64_t key);
void table_remove(struct table *table, struct entry *entry);
void table_free(struct table *table);

/* One key for two words. With 64 bits, a collision is not worth a check. */
uint64_t table_key(uint64_t a, uint64_t b);

/*
 * Passes a fresh allocation through, or exits with a message. The profile layer is no library:
 * if it ends, the tools detach themselves and the recording keeps its last commit.
 */
void *must_have(void *memory) __attribute__((returns_nonnull));

#define MUST_APPEND(array, count) ((__typeof__(array))must_have(APPEND(array, count)))

#endif
