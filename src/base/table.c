#include "base/table.h"

#include <stdio.h>

void *must_have(void *memory)
{
    if (memory)
        return memory;
    fputs("perch: ran out of memory\n", stderr);
    _exit(1);
}

static uint64_t mix(uint64_t word)
{
    word = (word ^ word >> 32) * UINT64_C(0xd6e8feb86659fd93);
    word = (word ^ word >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return word ^ word >> 32;
}

uint64_t table_key(uint64_t a, uint64_t b)
{
    return mix(mix(a + 1) + b) | 1;
}

static struct entry *place_for(const struct table *table, uint64_t key)
{
    size_t mask = table->capacity - 1, at = mix(key) & mask;
    while (table->entries[at].key && table->entries[at].key != key)
        at = (at + 1) & mask;
    return &table->entries[at];
}

struct entry *table_find(const struct table *table, uint64_t key)
{
    struct entry *entry = table->capacity ? place_for(table, key) : NULL;
    return entry && entry->key ? entry : NULL;
}

static void grow(struct table *table)
{
    struct table old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : 16;
    table->entries = must_have(calloc(table->capacity, sizeof *table->entries));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].key)
            *place_for(table, old.entries[i].key) = old.entries[i];
    free(old.entries);
}

struct entry *table_add(struct table *table, uint64_t key)
{
    if (table->count >= table->capacity / 4 * 3)
        grow(table);
    struct entry *entry = place_for(table, key);
    if (!entry->key) {
        *entry = (struct entry){.key = key};
        table->count += key != 0;
    }
    return entry;
}

/* Whatever follows in the same run is placed again, so that no search stops short at the gap. */
void table_remove(struct table *table, struct entry *entry)
{
    size_t mask = table->capacity - 1, at = (size_t)(entry - table->entries);
    entry->key = 0;
    table->count--;
    while (table->entries[at = (at + 1) & mask].key) {
        struct entry moved = table->entries[at];
        table->entries[at].key = 0;
        *place_for(table, moved.key) = moved;
    }
}

void table_free(struct table *table)
{
    free(table->entries);
    *table = (struct table){0};
}
