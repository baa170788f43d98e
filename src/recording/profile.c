#include "recording/profile.h"

#include "base/text.h"
#include "recording/ownership.h"

struct loader {
    struct profile *profile;
    struct recording *recording;
    struct table functions, objects, waits; /* from an id to an index */
};

static const char *shared_text(struct profile *profile, const char *text)
{
    if (!text)
        return "";
    struct entry *entry =
        table_add(&profile->texts, table_key(hash_bytes(HASH_SEED, text, strlen(text)), 0));
    if (!entry->value)
        entry->value = (uintptr_t)text_clean(must_have(strdup(text)));
    return (const char *)entry->value;
}

/* Keeps a column's text for as long as the profile. */
static const char *column(struct loader *loader, sqlite3_stmt *row, int index)
{
    return shared_text(loader->profile, db_raw_text(row, index));
}

static struct entry *index_entry(struct table *table, int64_t id)
{
    return table_add(table, table_key((uint64_t)id, 0));
}

static void load_objects(struct loader *loader)
{
    struct profile *profile = loader->profile;
    sqlite3_stmt *row = db_query(loader->recording, "SELECT id, path, build_id FROM objects", "");
    while (db_next(loader->recording, row)) {
        index_entry(&loader->objects, db_int(row, 0))->value = profile->object_count;
        *MUST_APPEND(profile->objects, profile->object_count) =
            (struct profile_object){column(loader, row, 1), column(loader, row, 2)};
    }
}

static void load_waits(struct loader *loader)
{
    struct profile *profile = loader->profile;
    sqlite3_stmt *row = db_query(loader->recording,
                                 "SELECT id, call, kind, object, kernel_stack, remark, holder_pid, "
                                 "holder_tid, address, timed FROM waits",
                                 "");
    while (db_next(loader->recording, row)) {
        index_entry(&loader->waits, db_int(row, 0))->value = profile->wait_count;
        *MUST_APPEND(profile->waits, profile->wait_count) =
            (struct profile_wait){.call = column(loader, row, 1),
                                  .kind = column(loader, row, 2),
                                  .object = column(loader, row, 3),
                                  .kernel_stack = column(loader, row, 4),
                                  .remark = column(loader, row, 5),
                                  .holder_pid = db_int(row, 6),
                                  .holder_tid = db_int(row, 7),
                                  .address = (uint64_t)db_int(row, 8),
                                  .timed = db_int(row, 9)};
    }
}

static void load_functions(struct loader *loader)
{
    struct profile *profile = loader->profile;
    sqlite3_stmt *row =
        db_query(loader->recording,
                 "SELECT id, name, symbol, library, source, object, language FROM functions", "");
    while (db_next(loader->recording, row)) {
        index_entry(&loader->functions, db_int(row, 0))->value = profile->function_count;
        struct profile_function *function =
            MUST_APPEND(profile->functions, profile->function_count);
        *function = (struct profile_function){
            .name = column(loader, row, 1),
            .symbol = column(loader, row, 2),
            .library = column(loader, row, 3),
            .source = column(loader, row, 4),
            .path = profile->objects[index_entry(&loader->objects, db_int(row, 5))->value].path,
            .language = db_term(row, 6, language_words, LANGUAGES)};
    }
}

/* A parent's id is lower than its child's, so it has been read, and no file can make a circle. */
static void load_frames(struct loader *loader)
{
    struct profile *profile = loader->profile;
    sqlite3_stmt *row = db_query(
        loader->recording,
        "SELECT id, parent, function, file, line, object, offset, inlined FROM frames ORDER BY id",
        "");
    while (db_next(loader->recording, row)) {
        size_t parent = index_entry(&profile->frame_index, db_int(row, 1))->value;
        if (profile->frames[parent].depth == DEEPEST_TREE - 2)
            parent = profile->frames[parent].parent;
        struct profile_frame frame = {
            .parent = parent,
            .function = index_entry(&loader->functions, db_int(row, 2))->value,
            .file = column(loader, row, 3),
            .line = MAX(db_int(row, 4), 0),
            .object = index_entry(&loader->objects, db_int(row, 5))->value,
            .offset = (uint64_t)db_int(row, 6),
            .depth = profile->frames[parent].depth + 1,
            .inlined = db_int(row, 7)};
        struct profile_function *function = &profile->functions[frame.function];
        if (frame.line && !*frame.file)
            frame.file = function->source;
        if (!*function->source)
            function->source = frame.file;
        index_entry(&profile->frame_index, db_int(row, 0))->value = profile->frame_count;
        *MUST_APPEND(profile->frames, profile->frame_count) = frame;
    }
}

static int by_process_and_thread(const void *left, const void *right)
{
    const struct profile_row *a = left, *b = right;
    if (a->process != b->process)
        return a->process < b->process ? -1 : 1;
    if (a->tid != b->tid)
        return a->tid < b->tid ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

static void load_rows(struct loader *loader)
{
    struct profile *profile = loader->profile;
    sqlite3_stmt *row = db_query(
        loader->recording,
        "SELECT count, weight, live_count, live_weight, s.id, s.process, s.tid, name, frame, wait, "
        "state, holds_gil, unmoved FROM samples s CROSS JOIN processes p ON p.id = s.process "
        "LEFT JOIN threads t ON t.process = s.process AND t.tid = s.tid WHERE kind = ?",
        "t", profile->kind->name);
    while (db_next(loader->recording, row)) {
        struct profile_row *item = MUST_APPEND(profile->rows, profile->row_count);
        *item =
            (struct profile_row){.id = db_int(row, 4),
                                 .process = db_int(row, 5),
                                 .tid = db_int(row, 6),
                                 .thread_name = column(loader, row, 7),
                                 .frame = index_entry(&profile->frame_index, db_int(row, 8))->value,
                                 .wait = index_entry(&loader->waits, db_int(row, 9))->value,
                                 .state = db_term(row, 10, state_words, STATES),
                                 .holds_gil = db_int(row, 11),
                                 .unmoved = db_int(row, 12)};
        for (int i = 0; i < FIELDS; i++)
            item->fields[i] = MAX(db_int(row, i), 0);
    }
    if (profile->rows)
        qsort(profile->rows, profile->row_count, sizeof *profile->rows, by_process_and_thread);
}

void profile_load(struct profile *profile, struct recording *recording, const struct kind *kind)
{
    *profile = (struct profile){.kind = kind};
    struct loader loader = {.profile = profile, .recording = recording};
    MUST_APPEND(profile->frames, profile->frame_count)->file = "";
    *MUST_APPEND(profile->functions, profile->function_count) = (struct profile_function){
        .name = "all", .symbol = "", .library = "", .source = "", .path = ""};
    *MUST_APPEND(profile->objects, profile->object_count) = (struct profile_object){"", ""};
    *MUST_APPEND(profile->waits, profile->wait_count) = (struct profile_wait){
        .call = "", .kind = "", .object = "", .kernel_stack = "", .remark = ""};
    load_objects(&loader);
    load_waits(&loader);
    load_functions(&loader);
    load_frames(&loader);
    load_rows(&loader);
    ownership_decide(profile);
    table_free(&loader.functions);
    table_free(&loader.objects);
    table_free(&loader.waits);
}

void profile_free(struct profile *profile)
{
    for (size_t i = 0; i < profile->texts.capacity; i++)
        free((char *)profile->texts.entries[i].value);
    table_free(&profile->texts);
    table_free(&profile->frame_index);
    free(profile->rows);
    free(profile->frames);
    free(profile->functions);
    free(profile->objects);
    free(profile->waits);
}

const struct profile_row *profile_rows_of(const struct profile *profile, int64_t process,
                                          size_t *count)
{
    size_t first = 0;
    for (size_t end = profile->row_count; first < end;) {
        size_t middle = (first + end) / 2;
        if (profile->rows[middle].process < process)
            first = middle + 1;
        else
            end = middle;
    }
    *count = 0;
    while (first + *count < profile->row_count && profile->rows[first + *count].process == process)
        ++*count;
    return *count ? profile->rows + first : NULL;
}

sqlite3_stmt *profile_times(const struct profile *profile, struct recording *recording)
{
    return db_query(
        recording,
        "SELECT sample, time_ns, span_ns, round(t.count), "
        "round(coalesce(t.weight, t.count * interval)), round(t.live_count), "
        "round(t.live_weight) FROM sample_times t CROSS JOIN samples s ON s.id = sample "
        "CROSS JOIN processes p ON p.id = process WHERE kind = ? "
        "ORDER BY process, tid, time_ns",
        "t", profile->kind->name);
}

int64_t profile_value(const struct profile_row *row, const struct metric *metric)
{
    return metric->state == STATE_NONE || metric->state == row->state ? row->fields[metric->field]
                                                                      : 0;
}

int64_t profile_process_total(const struct profile *profile, int64_t process,
                              const struct metric *metric)
{
    size_t count;
    const struct profile_row *rows = profile_rows_of(profile, process, &count);
    int64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total = add_or_saturate(total, profile_value(&rows[i], metric));
    return total;
}

size_t profile_frame_index(const struct profile *profile, int64_t id)
{
    const struct entry *entry = table_find(&profile->frame_index, table_key((uint64_t)id, 0));
    return entry ? entry->value : 0;
}

size_t profile_own_frame(const struct profile *profile, size_t frame)
{
    while (frame && !profile->functions[profile->frames[frame].function].own)
        frame = profile->frames[frame].parent;
    return frame;
}
