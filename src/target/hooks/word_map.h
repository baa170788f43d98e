/* A hash table from a word other than 0 to a word, in memory of its own and not the program's. */
#ifndef PERCH_TARGET_HOOKS_WORD_MAP_H
#define PERCH_TARGET_HOOKS_WORD_MAP_H

#include "target/common/tool.h"

#pragma GCC visibility push(hidden)

struct word_pair {
    uint64_t key, value;
};

struct word_map {
    struct word_pair *pairs;
    size_t count;
    unsigned bits;
};

/* The value of a key, which is 0 if it is new. NULL if memory ran out. */
uint64_t *word_map_at(struct word_map *map, uint64_t key);

/* 0 if it is missing. */
uint64_t word_map_get(const struct word_map *map, uint64_t key);
void word_map_free(struct word_map *map);

static inline uint64_t hash_text(uint64_t hash, const char *text)
{
    while (*text)
        hash = (hash ^ (unsigned char)*text++) * UINT64_C(0x100000001b3);
    return hash;
}

#pragma GCC visibility pop

#endif
