#include "recording/importer.h"

#include "recording/internal.h"

static const struct entry *find(const struct table *table, int64_t id)
{
    return id ? table_find(table, (uint64_t)id) : NULL;
}

static int64_t remember(struct table *table, int64_t id, int64_t new_id)
{
    if (id)
        table_add(table, (uint64_t)id)->value = (uint64_t)new_id;
    return new_id;
}

#define PLACE_COLUMNS "name, symbol, library, language, path, build_id, "

static struct code_place place_in(sqlite3_stmt *row)
{
    return (struct code_place){.symbol = db_raw_text(row, 1),
                               .library = db_raw_text(row, 2),
                               .language = db_term(row, 3, language_words, LANGUAGES),
                               .path = db_raw_text(row, 4),
                               .build_id = db_raw_text(row, 5),
                               .file = db_raw_text(row, 6)};
}

int64_t import_function(struct importer *importer, int64_t id)
{
    const struct entry *known = find(&importer->functions, id);
    if (known)
        return (int64_t)known->value;
    sqlite3_stmt *row = db_query(importer->from,
                                 "SELECT " PLACE_COLUMNS "source FROM functions f "
                                 "LEFT JOIN objects o ON o.id = object WHERE f.id = ?",
                                 "i", id);
    if (!db_next(importer->from, row))
        return 0;
    struct code_place place = place_in(row);
    return remember(&importer->functions, id,
                    names_function(importer->into, &place, db_raw_text(row, 0)));
}

struct step {
    int64_t id;
    uint32_t place;
    bool thrifty;
};

/* Returns the parent. That has a lower id, so no file can lead the walk in a circle. */
static int64_t read_step(struct importer *importer, struct step *step)
{
    sqlite3_stmt *row = db_query(
        importer->from,
        "SELECT " PLACE_COLUMNS "coalesce(file, iif(line NOT NULL, source, NULL)), line, inlined, "
        "offset, parent, function, file IS NULL FROM frames s JOIN functions f ON f.id = function "
        "LEFT JOIN objects o ON o.id = s.object WHERE s.id = ?",
        "i", step->id);
    if (!db_next(importer->from, row)) {
        step->place = recording_place(importer->into, &(struct code_place){.symbol = "[unknown]"});
        return 0;
    }
    import_function(importer, db_int(row, 11));
    struct code_place place = place_in(row);
    place.line = db_int(row, 7);
    place.inlined = db_int(row, 8);
    place.offset = (uint64_t)db_int(row, 9);
    step->place = names_place(importer->into, &place, db_raw_text(row, 0));
    step->thrifty = db_int(row, 12);
    return db_int(row, 10) < step->id ? db_int(row, 10) : 0;
}

/* Recordings share their equal frames, but what one of them keeps apart stays apart. */
static int64_t add_step(struct importer *importer, int64_t parent, const struct step *step)
{
    int64_t frame = names_frame(importer->into, parent, step->place, step->thrifty);
    if (find(&importer->taken_frames, frame))
        frame = names_new_frame(importer->into, parent, step->place, step->thrifty);
    remember(&importer->taken_frames, frame, step->id);
    return remember(&importer->frames, step->id, frame);
}

int64_t import_frame(struct importer *importer, int64_t id)
{
    AUTO_FREE struct step *steps = NULL;
    size_t count = 0;
    const struct entry *known = NULL;
    while (id > 0 && !(known = find(&importer->frames, id))) {
        struct step *step = MUST_APPEND(steps, count);
        step->id = id;
        id = read_step(importer, step);
    }
    int64_t frame = known ? (int64_t)known->value : 0;
    while (count--)
        frame = add_step(importer, frame, &steps[count]);
    return frame;
}

int64_t import_wait(struct importer *importer, int64_t id)
{
    const struct entry *known = find(&importer->waits, id);
    if (known)
        return (int64_t)known->value;
    sqlite3_stmt *row = db_query(importer->from,
                                 "SELECT call, kind, object, holder_pid, holder_tid, kernel_stack, "
                                 "address, timed, remark FROM waits WHERE id = ?",
                                 "i", id);
    if (!db_next(importer->from, row))
        return 0;
    struct wait_reason reason = {.call = db_raw_text(row, 0),
                                 .kind = db_raw_text(row, 1),
                                 .object = db_raw_text(row, 2),
                                 .holder_pid = db_int(row, 3),
                                 .holder_tid = db_int(row, 4),
                                 .kernel_stack = db_raw_text(row, 5),
                                 .address = (uint64_t)db_int(row, 6),
                                 .timed = db_int(row, 7),
                                 .remark = db_raw_text(row, 8)};
    return remember(&importer->waits, id, recording_wait(importer->into, &reason));
}

void importer_free(struct importer *importer)
{
    table_free(&importer->functions);
    table_free(&importer->frames);
    table_free(&importer->taken_frames);
    table_free(&importer->waits);
}
