/*
 * A recording: one SQLite file. The first failure sticks, and later statements do nothing, so a
 * caller checks once, with recording_status or recording_commit.
 */
#ifndef PERCH_RECORDING_RECORDING_H
#define PERCH_RECORDING_RECORDING_H

#include "base/error.h"
#include "base/table.h"

#include <sqlite3.h>

enum { RECORDING_APPLICATION_ID = 0x50524348 /* "PRCH" */, RECORDING_VERSION = 2 };

struct recording {
    sqlite3 *db;
    char *name; /* for messages */
    perch_error *error;
    struct table statements;
    struct names *names;     /* what has been written, so that it is written once */
    struct tallies *tallies; /* the samples' totals */
    struct sharing *sharing; /* NULL unless others may read the file while it is written */
    bool lacks_members;      /* it is a selection of another's processes or threads */
};

/* After each of these three, close the recording also if there was an error. */

/* For a file that nobody reads yet. `path` must be an empty file, or "" for a temporary one. */
MUST_CHECK perch_error *recording_create(struct recording *recording, const char *path,
                                         const char *name);

/* The same for a file that others may read at any time, and that is to survive perch. */
MUST_CHECK perch_error *recording_create_live(struct recording *recording, const char *path,
                                              const char *name);

/*
 * Reads the file as it is at this moment, in any version, and never changes it. Says so if it is
 * truncated, foreign or newer.
 */
MUST_CHECK perch_error *recording_open(struct recording *recording, const char *path);

void recording_close(struct recording *recording);

MUST_CHECK perch_error *recording_status(const struct recording *recording);

/* Afterwards, queries see all that was added. A live file that is being read may follow later. */
MUST_CHECK perch_error *recording_commit(struct recording *recording);

/* The last commit, after which the file holds everything, whoever is reading it. */
MUST_CHECK perch_error *recording_finish(struct recording *recording);

/*
 * Statements are cached by the address of their text, which must be constant. `types` has a letter
 * for each parameter: 'i' for an int64_t, 'n' for one that is NULL if negative, 'z' for one that is
 * NULL if 0, 'd' for a double that is NULL if NAN, and 't' for text or NULL, which is cleaned.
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

/* Text as the file has it, or NULL. It lasts until the next row. */
static inline const char *db_raw_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

/* A copy that is safe to print, whatever the file holds. The caller frees it. */
char *db_text(sqlite3_stmt *row, int column);

/* The index of the column's text among `words`, or 0. */
unsigned db_term(sqlite3_stmt *row, int column, const char *const *words, size_t count);

/* The id of a native function, which is added, and demangled, if it is new. */
int64_t recording_function(struct recording *recording, const char *symbol, const char *library);

/* A file may hold any number. */
static inline int64_t add_or_saturate(int64_t a, int64_t b)
{
    int64_t sum;
    return !__builtin_add_overflow(a, b, &sum) ? sum : b < 0 ? INT64_MIN : INT64_MAX;
}

#endif
