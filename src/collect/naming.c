#include "collect/naming.h"

#include "stacks/namer.h"

/* Where a location's places are in the list of all. Inlining gives it more than one. */
struct named_location {
    uint32_t first;
    uint16_t count; /* 0 until it has been named */
    bool awaits_name;
};

struct naming {
    struct namer *namer;
    struct named_location *locations; /* by id */
    size_t location_count;
    uint32_t *places;
    size_t place_count;
    struct table numbers; /* from the key of a stack or a wait */
    struct table caveats;
    uint32_t stack[MOST_FRAMES * MOST_INLINED];
};

struct naming *naming_new(void)
{
    struct naming *naming = must_have(calloc(1, sizeof *naming));
    naming->namer = namer_new();
    return naming;
}

void naming_free(struct naming *naming)
{
    namer_free(naming->namer);
    free(naming->locations);
    free(naming->places);
    table_free(&naming->numbers);
    table_free(&naming->caveats);
    free(naming);
}

static void note_once(struct naming *naming, struct collector *collector, const char *caveat)
{
    uint64_t key = table_key(hash_bytes(HASH_SEED, caveat, strlen(caveat)), 0);
    if (table_add(&naming->caveats, key)->value++ == 0)
        collector_note(collector, "%s", caveat);
}

static const char *unless_empty(const char *text)
{
    return *text ? text : NULL;
}

static struct named_location name_location(struct naming *naming, struct collector *collector,
                                           const struct location *location)
{
    struct named_location named = {.first = (uint32_t)naming->place_count,
                                   .awaits_name = location_awaits_name(location)};
    struct location_name name;
    namer_name(naming->namer, location, &name);
    if (name.caveat)
        note_once(naming, collector, name.caveat);
    for (; named.count < name.count; named.count++) {
        const struct source_place *source = &name.places[named.count];
        struct code_place place = {.symbol = source->symbol,
                                   .library = name.library,
                                   .language = name.is_python       ? LANGUAGE_PYTHON
                                               : location->jit_name ? LANGUAGE_JIT
                                                                    : LANGUAGE_NATIVE,
                                   .file = source->file,
                                   .line = source->line,
                                   .inlined = named.count + 1U < name.count,
                                   .path = unless_empty(name.path),
                                   .build_id = unless_empty(name.build_id),
                                   .offset = name.offset};
        *MUST_APPEND(naming->places, naming->place_count) =
            recording_place(collector->recording, &place);
    }
    return named;
}

static struct named_location find_location(struct naming *naming, struct collector *collector,
                                           const struct location *location)
{
    while (naming->location_count <= location->id)
        MUST_APPEND(naming->locations, naming->location_count);
    struct named_location *named = &naming->locations[location->id];
    if (!named->count || (named->awaits_name && !location_awaits_name(location)))
        *named = name_location(naming, collector, location);
    return *named;
}

void naming_add_stack(struct naming *naming, struct collector *collector, uint64_t key,
                      const struct location *const *locations, size_t count, bool truncated)
{
    size_t depth = 0;
    for (size_t i = 0; i < count; i++) {
        struct named_location named = find_location(naming, collector, locations[i]);
        memcpy(naming->stack + depth, naming->places + named.first,
               named.count * sizeof *naming->stack);
        depth += named.count;
    }
    int64_t frame = recording_stack(collector->recording, naming->stack, depth, truncated);
    table_add(&naming->numbers, key)->value = (uint64_t)frame;
}

void naming_add_wait(struct naming *naming, struct collector *collector, uint64_t key,
                     const struct wait_reason *reason)
{
    table_add(&naming->numbers, key)->value =
        (uint64_t)recording_wait(collector->recording, reason);
}

int64_t naming_find(const struct naming *naming, uint64_t key)
{
    const struct entry *entry = key ? table_find(&naming->numbers, key) : NULL;
    return entry ? (int64_t)entry->value : 0;
}
