/* The connection to SQLite, and statements on it. */
#include "recording/internal.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/sendfile.h>

extern const char recording_schema[];

void db_fail(struct recording *recording, perch_error *error)
{
    recording->error = error_first(recording->error, error);
}

void db_note_failure(struct recording *recording)
{
    if (recording->error)
        return;
    int code = sqlite3_errcode(recording->db), number = sqlite3_system_errno(recording->db);
    AUTO_FREE char *message = text_clean(must_have(strdup(sqlite3_errmsg(recording->db))));
    if (code == SQLITE_FULL || code == SQLITE_IOERR || code == SQLITE_CANTOPEN)
        recording->error = error_new(PERCH_ERROR_SYSTEM, "cannot use %s: %s%s%s", recording->name,
                                     message, number ? ": " : "", number ? strerror(number) : "");
    else if (code == SQLITE_BUSY)
        recording->error =
            error_new(PERCH_ERROR_BUSY, "%s is locked by another program", recording->name);
    else
        recording->error = error_new(PERCH_ERROR_ARGUMENT, "%s is damaged or truncated: %s",
                                     recording->name, message);
}

void db_script(struct recording *recording, const char *sql)
{
    if (!recording->error && sqlite3_exec(recording->db, sql, NULL, NULL, NULL) != SQLITE_OK)
        db_note_failure(recording);
}

static void bind_integer(sqlite3_stmt *statement, int position, char type, int64_t number)
{
    if ((type == 'n' && number < 0) || (type == 'z' && !number))
        sqlite3_bind_null(statement, position);
    else
        sqlite3_bind_int64(statement, position, number);
}

static void bind_text(sqlite3_stmt *statement, int position, const char *text)
{
    sqlite3_bind_text(statement, position, text ? text_clean(must_have(strdup(text))) : NULL, -1,
                      free);
}

static sqlite3_stmt *prepare(struct recording *recording, const char *sql, const char *types,
                             va_list values)
{
    if (recording->error)
        return NULL;
    struct entry *cached = table_add(&recording->statements, (uintptr_t)sql);
    sqlite3_stmt *statement = (sqlite3_stmt *)cached->value;
    if (!statement && sqlite3_prepare_v2(recording->db, sql, -1, &statement, NULL) != SQLITE_OK) {
        db_note_failure(recording);
        return NULL;
    }
    cached->value = (uintptr_t)statement;
    sqlite3_reset(statement);
    for (int i = 1; *types; types++, i++) {
        if (*types == 't')
            bind_text(statement, i, va_arg(values, const char *));
        else if (*types == 'd')
            sqlite3_bind_double(statement, i, va_arg(values, double));
        else
            bind_integer(statement, i, *types, va_arg(values, int64_t));
    }
    return statement;
}

sqlite3_stmt *db_query(struct recording *recording, const char *sql, const char *types, ...)
{
    va_list values;
    va_start(values, types);
    sqlite3_stmt *statement = prepare(recording, sql, types, values);
    va_end(values);
    return statement;
}

bool db_next(struct recording *recording, sqlite3_stmt *rows)
{
    int result = rows && !recording->error ? sqlite3_step(rows) : SQLITE_DONE;
    if (result != SQLITE_ROW && result != SQLITE_DONE)
        db_note_failure(recording);
    return result == SQLITE_ROW;
}

int64_t db_run(struct recording *recording, const char *sql, const char *types, ...)
{
    va_list values;
    va_start(values, types);
    sqlite3_stmt *statement = prepare(recording, sql, types, values);
    va_end(values);
    if (!statement)
        return 0;
    int64_t result = db_next(recording, statement)      ? db_int(statement, 0)
                     : sqlite3_stmt_readonly(statement) ? 0
                                                        : sqlite3_last_insert_rowid(recording->db);
    sqlite3_reset(statement);
    return result;
}

char *db_text(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text_clean(must_have(strdup(text ? text : "")));
}

unsigned db_term(sqlite3_stmt *row, int column, const char *const *words, size_t count)
{
    return term_of(words, count, db_raw_text(row, column));
}

/* A file from elsewhere may hold views and triggers, which are code. */
void db_connect(struct recording *recording, const char *path, const char *name, enum access access)
{
    *recording = (struct recording){.name = must_have(strdup(name))};
    /* SQLite reads "file:" and ":memory:" as something other than names. */
    char *plain = must_have(sqlite3_mprintf("%s%s", *path && *path != '/' ? "./" : "", path));
    bool writes = access == WRITE_ALONE || access == WRITE_SHARED;
    bool locks = access == WRITE_SHARED || access == READ_SHARED;
    int result = sqlite3_open_v2(plain, &recording->db,
                                 (writes ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY) |
                                     SQLITE_OPEN_NOMUTEX,
                                 locks ? NULL : "unix-none");
    sqlite3_free(plain);
    if (result != SQLITE_OK) {
        db_note_failure(recording);
        return;
    }
    sqlite3_db_config(recording->db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(recording->db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(recording->db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
}

void db_disconnect(struct recording *recording)
{
    for (size_t i = 0; i < recording->statements.capacity; i++)
        if (recording->statements.entries[i].key)
            sqlite3_finalize((sqlite3_stmt *)recording->statements.entries[i].value);
    table_free(&recording->statements);
    sqlite3_close(recording->db);
    recording->db = NULL;
}

/* Without syncing, a commit survives the death of perch but not of the machine. */
void db_initialize(struct recording *recording, enum access access)
{
    char stamp[128];
    snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             RECORDING_APPLICATION_ID, RECORDING_VERSION);
    if (access == WRITE_ALONE)
        db_script(recording, "PRAGMA journal_mode = OFF");
    db_script(recording, "PRAGMA synchronous = OFF; PRAGMA cache_size = -4096; BEGIN");
    db_script(recording, stamp);
    db_script(recording, recording_schema);
}

/* SQLite takes ENOLCK for a lock that someone else holds, so its own answer does not tell. */
bool file_has_locks(int fd)
{
    struct flock lock = {.l_type = F_RDLCK, .l_len = 1};
    return fcntl(fd, F_SETLK, &lock) == 0 || errno == EAGAIN || errno == EACCES;
}

int file_copy(int from, int to)
{
    off_t at = 0;
    for (ssize_t sent; (sent = sendfile(to, from, &at, 1024 * MIB)) != 0;)
        if (sent < 0 && errno != EINTR)
            return errno;
    return 0;
}
