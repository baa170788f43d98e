#include "recording/merge.h"

struct merge {
    struct recording *into, *from;
    struct table functions;       /* from the old id to the new */
    int64_t process, call, frame; /* added to the old ids */
};

/*
 * `columns` has a letter for each: '.' is copied, 'x' gets a new id, 'u' is a function's id, and
 * 'p', 'c' and 'f' are those of a process, a row of calls and a frame.
 */
struct copy {
    const char *columns, *select, *insert;
};

#define CHOSEN " WHERE process IN chosen"

static const struct copy copies[] = {
    {"p.............", "SELECT * FROM processes WHERE id IN chosen",
     "INSERT INTO processes VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?)"},
    {"p.", "SELECT * FROM notes" CHOSEN, "INSERT INTO notes VALUES (?,?)"},
    {"p..", "SELECT * FROM threads" CHOSEN, "INSERT INTO threads VALUES (?,?,?)"},
    {"cp.u.....", "SELECT * FROM calls" CHOSEN, "INSERT INTO calls VALUES (?,?,?,?,?,?,?,?,?)"},
    {"c...", "SELECT l.* FROM calls c JOIN latencies l ON l.calls = c.id" CHOSEN,
     "INSERT INTO latencies VALUES (?,?,?,?)"},
    {"p..u.", "SELECT * FROM in_flight" CHOSEN, "INSERT INTO in_flight VALUES (?,?,?,?,?)"},
    {"ffu...", "SELECT * FROM frames WHERE EXISTS (SELECT 1 FROM chosen)",
     "INSERT INTO frames VALUES (?,?,?,?,?,?)"},
    {"xp.f....", "SELECT * FROM samples" CHOSEN, "INSERT INTO samples VALUES (?,?,?,?,?,?,?,?)"},
    {"p..", "SELECT * FROM heap_sizes" CHOSEN, "INSERT INTO heap_sizes VALUES (?,?,?)"},
    {"p.u..", "SELECT * FROM events" CHOSEN, "INSERT INTO events VALUES (?,?,?,?,?)"},
};

static int64_t new_id(const struct merge *merge, char kind, int64_t old)
{
    if (kind != 'u')
        return (int64_t)((uint64_t)old + (uint64_t)(kind == 'p'   ? merge->process
                                                    : kind == 'c' ? merge->call
                                                                  : merge->frame));
    const struct entry *entry = table_find(&merge->functions, (uint64_t)old);
    return entry ? (int64_t)entry->value : 0;
}

static void copy_rows(struct merge *merge, const struct copy *copy)
{
    sqlite3_stmt *row = db_query(merge->from, copy->select, "");
    while (!merge->into->error && db_next(merge->from, row)) {
        sqlite3_stmt *insert = db_query(merge->into, copy->insert, "");
        for (int i = 0; copy->columns[i]; i++) {
            char kind = copy->columns[i];
            if (kind == 'x' || sqlite3_column_type(row, i) == SQLITE_NULL)
                sqlite3_bind_null(insert, i + 1);
            else if (kind == '.')
                sqlite3_bind_value(insert, i + 1, sqlite3_column_value(row, i));
            else
                sqlite3_bind_int64(insert, i + 1, new_id(merge, kind, db_int(row, i)));
        }
        db_next(merge->into, insert);
    }
}

static void map_functions(struct merge *merge)
{
    sqlite3_stmt *row = db_query(merge->from, "SELECT id, symbol, library FROM functions", "");
    while (db_next(merge->from, row)) {
        AUTO_FREE char *symbol = db_text(row, 1);
        AUTO_FREE char *library = db_text(row, 2);
        table_add(&merge->functions, (uint64_t)db_int(row, 0))->value =
            (uint64_t)recording_function(merge->into, symbol, library);
    }
}

/* A glob easily takes in the result of an earlier merge. */
static void skip_known_processes(struct merge *merge)
{
    db_script(merge->into, "CREATE INDEX IF NOT EXISTS processes_by_start ON processes (start_ns)");
    sqlite3_stmt *row = db_query(merge->from, "SELECT id, start_ns, pid, host FROM processes", "");
    while (db_next(merge->from, row)) {
        AUTO_FREE char *host = db_text(row, 3);
        if (db_run(merge->into,
                   "SELECT 1 FROM processes WHERE start_ns = ? AND pid = ? AND host = ?", "iit",
                   db_int(row, 1), db_int(row, 2), host))
            db_run(merge->from, "DELETE FROM chosen WHERE process = ?", "i", db_int(row, 0));
    }
}

perch_error *recording_merge(struct recording *into, struct recording *from, bool with_events)
{
    struct merge merge = {
        .into = into,
        .from = from,
        .process = db_run(into, "SELECT max(id) FROM processes", ""),
        .call = db_run(into, "SELECT max(id) FROM calls", ""),
        .frame = db_run(into, "SELECT max(id) FROM frames", ""),
    };
    skip_known_processes(&merge);
    map_functions(&merge);
    for (size_t i = 0; i < COUNT_OF(copies) - !with_events; i++)
        copy_rows(&merge, &copies[i]);
    table_free(&merge.functions);
    return error_first(recording_status(from), recording_status(into));
}
