/*
 * Functions, places, frames and waits, each written once.
 *
 * A program may have a new stack at every sample, so stacks get a budget, which grows with the
 * samples. As it runs out, new frames first stop repeating their function's file name, and then
 * lose their address. At last, new stacks are cut to their innermost functions, or to one. Known
 * stacks stay whole.
 */
#include "recording/internal.h"

#include "stacks/demangle.h"

/*
 * In bytes. With the samples' times, an hour at 99 Hz comes to less than 20 MB. Most of that hour's
 * budget is there from the start, so that a short recording is not cut.
 */
enum {
    BUDGET_PER_PROCESS = 7000000,
    MOST_BUDGETED_PROCESSES = 8,
    RESERVE_FOR_CUT_STACKS = 1000000
};
enum { SAMPLES_IN_AN_HOUR = 99 * 3600, EARLY_BUDGET_PER_SAMPLE = 7, LATE_BUDGET_PER_SAMPLE = 28 };
enum { FRAME_SIZE = 24, ROW_SIZE = 32 };
enum { FRAMES_OF_A_CUT_STACK = 6 };

struct named_place {
    int64_t function, line, object;
    uint64_t offset;
    const char *file;
    bool inlined;
    bool file_is_source; /* the function's row has the same file */
    uint32_t line_alone; /* the same place without its address, once that is made */
};

struct names {
    struct table objects, functions, files, place_index, frames, waits;
    struct named_place *places;
    size_t place_count;
    int64_t budget, used, sample_count, process_count;
    bool drops_addresses, cut;
};

static struct names *names_of(struct recording *recording)
{
    if (!recording->names) {
        recording->names = must_have(calloc(1, sizeof *recording->names));
        MUST_APPEND(recording->names->places, recording->names->place_count);
    }
    return recording->names;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return table_key(hash, text ? hash_bytes(HASH_SEED, text, strlen(text)) : 0);
}

static const char *known(const char *text)
{
    return text && *text ? text : NULL;
}

static int64_t object_id(struct recording *recording, const struct code_place *place)
{
    if (!known(place->path) && !known(place->build_id))
        return 0;
    const char *path = place->path ? place->path : "", *build_id = known(place->build_id);
    struct entry *entry =
        table_add(&names_of(recording)->objects, hash_text(hash_text(0, path), build_id));
    if (!entry->value)
        entry->value = (uint64_t)db_run(recording, "INSERT INTO objects VALUES (NULL,?,?)", "tt",
                                        path, build_id);
    return (int64_t)entry->value;
}

/* Its value is the function's id, and its extra the hash of the function's source. */
static const struct entry *function_entry(struct recording *recording,
                                          const struct code_place *place, const char *name)
{
    const char *symbol = place->symbol ? place->symbol : "[unknown]";
    const char *library = place->library ? place->library : "", *source = known(place->file);
    /* Many Python files have the same base name, and functions of the same name. */
    uint64_t key = hash_text(hash_text(hash_text(place->language, symbol), library),
                             place->language == LANGUAGE_PYTHON ? source : NULL);
    struct entry *entry = table_add(&names_of(recording)->functions, key);
    if (!entry->value) {
        AUTO_FREE char *demangled = name || place->language == LANGUAGE_PYTHON
                                        ? must_have(strdup(name ? name : symbol))
                                        : demangle(symbol);
        entry->value = (uint64_t)db_run(
            recording, "INSERT INTO functions VALUES (NULL,?,?,?,?,?,?)", "tttttz", demangled,
            symbol, library, language_words[place->language], source, object_id(recording, place));
        entry->extra = source ? hash_text(0, source) : 0;
        recording->names->used += (int64_t)(ROW_SIZE + strlen(demangled) + strlen(symbol) +
                                            strlen(library) + (source ? strlen(source) : 0));
    } else if (source && !entry->extra) {
        db_run(recording, "UPDATE functions SET source = ? WHERE id = ?", "ti", source,
               (int64_t)entry->value);
        entry->extra = hash_text(0, source);
    }
    return entry;
}

int64_t names_function(struct recording *recording, const struct code_place *place,
                       const char *name)
{
    return (int64_t)function_entry(recording, place, name)->value;
}

int64_t recording_function(struct recording *recording, const char *symbol, const char *library)
{
    return names_function(recording, &(struct code_place){.symbol = symbol, .library = library},
                          NULL);
}

static uint32_t add_place(struct names *names, struct named_place place)
{
    uint64_t key = table_key(table_key((uint64_t)place.function, (uint64_t)place.line),
                             table_key((uint64_t)place.object * 2 + place.inlined, place.offset));
    struct entry *entry = table_add(&names->place_index, table_key(key, (uintptr_t)place.file));
    if (!entry->value) {
        entry->value = names->place_count;
        *MUST_APPEND(names->places, names->place_count) = place;
    }
    return (uint32_t)entry->value;
}

uint32_t names_place(struct recording *recording, const struct code_place *place, const char *name)
{
    struct names *names = names_of(recording);
    const struct entry *function = function_entry(recording, place, name);
    struct named_place named = {.function = (int64_t)function->value,
                                .object = object_id(recording, place),
                                .offset = place->offset,
                                .inlined = place->inlined};
    if (known(place->file)) {
        struct entry *file = table_add(&names->files, hash_text(0, place->file));
        if (!file->value)
            file->value = (uintptr_t)must_have(strdup(place->file));
        named.file = (const char *)file->value;
        named.file_is_source = file->key == function->extra;
        named.line = place->line;
    }
    return add_place(names, named);
}

uint32_t recording_place(struct recording *recording, const struct code_place *place)
{
    return names_place(recording, place, NULL);
}

static int64_t find_frame(const struct names *names, int64_t parent, uint32_t place)
{
    const struct entry *entry = table_find(&names->frames, table_key((uint64_t)parent, place));
    return entry ? (int64_t)entry->value : 0;
}

int64_t names_new_frame(struct recording *recording, int64_t parent, uint32_t number, bool thrifty)
{
    const struct named_place *place = &recording->names->places[number];
    const char *file = thrifty && place->file_is_source ? NULL : place->file;
    recording->names->used += FRAME_SIZE + (file ? (int64_t)strlen(file) : 0);
    return db_run(recording, "INSERT INTO frames VALUES (NULL,?,?,?,?,?,?,?)", "zitnizz", parent,
                  place->function, file, place->file ? place->line : -1, (int64_t)place->inlined,
                  place->object, (int64_t)place->offset);
}

int64_t names_frame(struct recording *recording, int64_t parent, uint32_t place, bool thrifty)
{
    struct entry *entry = table_add(&recording->names->frames, table_key((uint64_t)parent, place));
    if (!entry->value)
        entry->value = (uint64_t)names_new_frame(recording, parent, place, thrifty);
    return (int64_t)entry->value;
}

static int64_t add_frame(struct recording *recording, int64_t parent, uint32_t place)
{
    const struct names *names = recording->names;
    return names_frame(recording, parent, place, names->used > names->budget / 2);
}

static uint32_t marker(struct recording *recording, const char *symbol)
{
    return recording_place(recording, &(struct code_place){.symbol = symbol});
}

/* Without its address, a place is shared by more stacks, and without its line by more still. */
static uint32_t line_of(struct names *names, uint32_t number)
{
    struct named_place place = names->places[number];
    if (!place.line_alone) {
        place.object = 0;
        place.offset = 0;
        uint32_t alone = add_place(names, place);
        names->places[number].line_alone = alone;
    }
    return names->places[number].line_alone;
}

static uint32_t function_of(struct names *names, uint32_t number)
{
    return add_place(names, (struct named_place){.function = names->places[number].function});
}

static int64_t cut_stack(struct recording *recording, const uint32_t *places, size_t count)
{
    struct names *names = recording->names;
    names->cut = true;
    int64_t root = add_frame(recording, 0, marker(recording, "[truncated]")), frame = root;
    bool has_room = names->used < names->budget + RESERVE_FOR_CUT_STACKS;
    for (size_t i = MIN(count, FRAMES_OF_A_CUT_STACK); i-- > 0;) {
        uint32_t place = (i ? function_of : line_of)(names, places[i]);
        if (!has_room && !find_frame(names, frame, place))
            return add_frame(recording, root, line_of(names, places[0]));
        frame = add_frame(recording, frame, place);
    }
    return frame;
}

int64_t recording_stack(struct recording *recording, const uint32_t *places, size_t count,
                        bool truncated)
{
    struct names *names = names_of(recording);
    int64_t frame = 0;
    if (truncated || !count)
        frame = add_frame(recording, 0, marker(recording, truncated ? "[truncated]" : "[unknown]"));
    bool over = names->used > names->budget;
    names->drops_addresses |= names->used > names->budget / 4 * 3;
    for (size_t i = count; i-- > 0;) {
        int64_t next = find_frame(names, frame, places[i]);
        uint32_t place = !next && names->drops_addresses ? line_of(names, places[i]) : places[i];
        if (!next && over && !find_frame(names, frame, place))
            return cut_stack(recording, places, count);
        frame = next ? next : add_frame(recording, frame, place);
    }
    return frame;
}

void names_count_sample(struct recording *recording, bool new_row, bool live)
{
    struct names *names = names_of(recording);
    names->budget += names->sample_count++ < SAMPLES_IN_AN_HOUR ? EARLY_BUDGET_PER_SAMPLE
                                                                : LATE_BUDGET_PER_SAMPLE;
    names->used += new_row ? ROW_SIZE : 0;
    /* A leak may be in any stack, so those of allocations are never cut. */
    if (live)
        names->budget = MAX(names->budget, names->used + BUDGET_PER_PROCESS / 2);
}

void names_count_process(struct recording *recording)
{
    struct names *names = names_of(recording);
    if (names->process_count++ < MOST_BUDGETED_PROCESSES)
        names->budget += BUDGET_PER_PROCESS;
}

bool names_are_cut(const struct recording *recording)
{
    return recording->names && recording->names->cut;
}

int64_t recording_wait(struct recording *recording, const struct wait_reason *reason)
{
    uint64_t key = table_key(table_key((uint64_t)reason->holder_pid, (uint64_t)reason->holder_tid),
                             table_key(reason->address, reason->timed));
    const char *texts[] = {known(reason->call), known(reason->kind), known(reason->object),
                           known(reason->kernel_stack), known(reason->remark)};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        key = hash_text(key, texts[i]);
    struct entry *entry = table_add(&names_of(recording)->waits, key);
    if (!entry->value)
        entry->value = (uint64_t)db_run(
            recording, "INSERT INTO waits VALUES (NULL,?,?,?,?,?,?,?,?,?)", "tttzzzitt", texts[0],
            texts[1], texts[2], (int64_t)reason->address, reason->holder_pid, reason->holder_tid,
            (int64_t)reason->timed, texts[3], texts[4]);
    return (int64_t)entry->value;
}

void names_free(struct names *names)
{
    if (!names)
        return;
    for (size_t i = 0; i < names->files.capacity; i++)
        free((char *)names->files.entries[i].value);
    table_free(&names->objects);
    table_free(&names->functions);
    table_free(&names->files);
    table_free(&names->place_index);
    table_free(&names->frames);
    table_free(&names->waits);
    free(names->places);
    free(names);
}
