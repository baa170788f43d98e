#include "target/hooks/word_map.h"

enum { FIRST_BITS = 8 };

static size_t capacity_of(const struct word_map *map)
{
    return map->pairs ? (size_t)1 << map->bits : 0;
}

static struct word_pair *place_for(const struct word_map *map, uint64_t key)
{
    size_t at = spread_bits(key, map->bits);
    while (map->pairs[at].key && map->pairs[at].key != key)
        at = (at + 1) & (capacity_of(map) - 1);
    return &map->pairs[at];
}

/* A child that is forked at any point of this or of word_map_free can still search its copy. */
static bool grow(struct word_map *map)
{
    struct word_map grown = {NULL, map->count, map->pairs ? map->bits + 1 : FIRST_BITS};
    grown.pairs = system_map(NULL, sizeof *grown.pairs << grown.bits);
    if (!grown.pairs)
        return false;
    for (size_t i = 0; map->pairs && i < capacity_of(map); i++)
        if (map->pairs[i].key)
            *place_for(&grown, map->pairs[i].key) = map->pairs[i];
    struct word_map old = *map;
    map->pairs = grown.pairs;
    atomic_thread_fence(memory_order_release);
    map->bits = grown.bits;
    word_map_free(&old);
    return true;
}

uint64_t *word_map_at(struct word_map *map, uint64_t key)
{
    if (map->count >= capacity_of(map) / 4 * 3 && !grow(map))
        return NULL;
    struct word_pair *pair = place_for(map, key);
    map->count += !pair->key;
    pair->key = key;
    return &pair->value;
}

uint64_t word_map_get(const struct word_map *map, uint64_t key)
{
    return map->pairs && map->bits ? place_for(map, key)->value : 0;
}

void word_map_free(struct word_map *map)
{
    struct word_map old = *map;
    map->pairs = NULL;
    atomic_thread_fence(memory_order_release);
    *map = (struct word_map){0};
    system_unmap(old.pairs, capacity_of(&old) * sizeof *old.pairs);
}
