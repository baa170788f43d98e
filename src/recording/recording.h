/*
 * A recording: one SQLite file. The first failure sticks, and later statements do nothing, so a
 * caller checks once, with recording_status or recording_commit.
 */
#ifndef PERCH_RECORDING_RECORDING_H
#define PERCH_RECORDING_RECORDING_H

#include "base/error.h"
#include "base/table.h"

#include <sqlite3.h>

enum { RECORDING_APPLICATION_ID = 0x50524348 /* "PRCH" */, RECORDING_VERSION = 1 };

struct recording {
    sqlite3 *db;
    char *name; /* for messages */
    perch_error *error;
    struct table statements;
};

/* `path` must be a new or empty file, or "" for a temporary one. Close it also after an error. */
MUST_CHECK perch_error *recording_create(struct recording *recording, const char *path,
                                         const char *name);

/* Says so if the file is truncated, foreign or newer. Close it also after an error. */
MUST_CHECK perch_error *recording_open(struct recording *recording, const char *path);
void recording_close(struct recording *recording);

MUST_CHECK perch_error *recording_status(const struct recording *recording);
MUST_CHECK perch_error *recording_commit(struct recording *recording);

/*
 * Statements are cached by the address of their text, which must be constant. `types` has a letter
 * for each parameter: 'i' for an int64_t, 'n' for one that is NULL if negative, 't' for text.
 */

/* Returns the first column of the first row, or else the id of the last row inserted. */
int64_t db_run(struct recording *recording, const char *sql, const char *types, ...);
sqlite3_stmt *db_query(struct recording *recording, const char *sql, const char *types, ...);
bool db_next(struct recording *recording, sqlite3_stmt *rows);
void db_script(struct recording *recording, const char *sql);

static inline int64_t db_int(sqlite3_stmt *row, int column)
{
    return sqlite3_column_int64(row, column);
}

/* -1 for NULL. */
static inline int64_t db_optional_int(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL ? -1 : db_int(row, column);
}

/* A copy that is safe to print, whatever the file holds. The caller frees it. */
char *db_text(sqlite3_stmt *row, int column);

/* The id of a function, which is added, and demangled, if it is new. */
int64_t recording_function(struct recording *recording, const char *symbol, const char *library);

/* Reports cover the processes in the temporary table `chosen`, at first all of them. */
void recording_choose_all(struct recording *recording);

#endif
