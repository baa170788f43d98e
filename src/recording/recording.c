#include "recording/recording.h"

#include "base/text.h"
#include "stacks/demangle.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>

extern const char recording_schema[];

enum { BUSY_TIMEOUT_MS = 10000 };

static void note_failure(struct recording *recording)
{
    if (recording->error)
        return;
    int code = sqlite3_errcode(recording->db), number = sqlite3_system_errno(recording->db);
    if (code == SQLITE_FULL || code == SQLITE_IOERR || code == SQLITE_CANTOPEN)
        recording->error = error_new(PERCH_ERROR_SYSTEM, "cannot use %s: %s%s%s", recording->name,
                                     sqlite3_errmsg(recording->db), number ? ": " : "",
                                     number ? strerror(number) : "");
    else if (code == SQLITE_BUSY)
        recording->error =
            error_new(PERCH_ERROR_BUSY, "%s is locked by another program", recording->name);
    else
        recording->error = error_new(PERCH_ERROR_ARGUMENT, "%s is damaged or truncated: %s",
                                     recording->name, sqlite3_errmsg(recording->db));
}

perch_error *recording_status(const struct recording *recording)
{
    const perch_error *error = recording->error;
    return error ? error_new(perch_error_code(error), "%s", perch_error_message(error)) : NULL;
}

void db_script(struct recording *recording, const char *sql)
{
    if (!recording->error && sqlite3_exec(recording->db, sql, NULL, NULL, NULL) != SQLITE_OK)
        note_failure(recording);
}

static sqlite3_stmt *prepare(struct recording *recording, const char *sql, const char *types,
                             va_list values)
{
    if (recording->error)
        return NULL;
    struct entry *cached = table_add(&recording->statements, (uintptr_t)sql);
    sqlite3_stmt *statement = (sqlite3_stmt *)cached->value;
    if (!statement && sqlite3_prepare_v2(recording->db, sql, -1, &statement, NULL) != SQLITE_OK) {
        note_failure(recording);
        return NULL;
    }
    cached->value = (uintptr_t)statement;
    sqlite3_reset(statement);
    for (int i = 1; *types; types++, i++) {
        int64_t number = *types == 't' ? 0 : va_arg(values, int64_t);
        if (*types == 't')
            sqlite3_bind_text(statement, i, va_arg(values, const char *), -1, SQLITE_TRANSIENT);
        else if (*types == 'n' && number < 0)
            sqlite3_bind_null(statement, i);
        else
            sqlite3_bind_int64(statement, i, number);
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
        note_failure(recording);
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

/* A file from elsewhere may hold views and triggers, which are code. */
static void connect(struct recording *recording, const char *path, const char *name)
{
    *recording = (struct recording){.name = must_have(strdup(name))};
    /* SQLite reads "file:" and ":memory:" as something other than names. */
    char *plain = must_have(sqlite3_mprintf("%s%s", *path && *path != '/' ? "./" : "", path));
    int result =
        sqlite3_open_v2(plain, &recording->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    sqlite3_free(plain);
    if (result != SQLITE_OK) {
        note_failure(recording);
        return;
    }
    sqlite3_db_config(recording->db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(recording->db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(recording->db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_busy_timeout(recording->db, BUSY_TIMEOUT_MS);
}

void recording_choose_all(struct recording *recording)
{
    db_script(recording, "CREATE TEMP TABLE IF NOT EXISTS chosen (process INTEGER PRIMARY KEY);"
                         "INSERT OR IGNORE INTO chosen SELECT id FROM main.processes");
}

perch_error *recording_commit(struct recording *recording)
{
    db_script(recording, "COMMIT; BEGIN");
    return recording_status(recording);
}

/* Without syncing, a commit survives the death of perch but not of the machine. */
perch_error *recording_create(struct recording *recording, const char *path, const char *name)
{
    connect(recording, path, name);
    char stamp[128];
    snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             RECORDING_APPLICATION_ID, RECORDING_VERSION);
    db_script(recording, "PRAGMA synchronous = OFF; PRAGMA cache_size = -8192; BEGIN");
    db_script(recording, stamp);
    db_script(recording, recording_schema);
    return recording_commit(recording);
}

static uint32_t big_endian(const unsigned char *bytes, size_t size)
{
    uint32_t value = 0;
    while (size--)
        value = value << 8 | *bytes++;
    return value;
}

/* SQLite's own verdict on any of these is only "not a database" or "malformed". */
static perch_error *check_header(const char *path)
{
    enum { PAGE_SIZE_AT = 16, PAGE_COUNT_AT = 28, VERSION_AT = 60, APPLICATION_AT = 68 };
    static const char magic[] = "SQLite format 3";
    unsigned char header[100] = {0};
    struct stat file;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t got = fd < 0 || fstat(fd, &file) != 0 ? -1 : pread(fd, header, sizeof header, 0);
    if (got < 0)
        return error_system(errno, "cannot read %s", path);
    bool whole = got == sizeof header;
    if (memcmp(header, magic, MIN((size_t)got, sizeof magic)) != 0 ||
        (whole && big_endian(header + APPLICATION_AT, 4) != RECORDING_APPLICATION_ID))
        return error_new(PERCH_ERROR_ARGUMENT, "%s is not a perch recording%s", path,
                         whole && header[0] == 'S' && header[1] == 'Q'
                             ? ", but another program's database"
                             : "");
    if (whole && big_endian(header + VERSION_AT, 4) > RECORDING_VERSION)
        return error_new(PERCH_ERROR_UNSUPPORTED,
                         "%s was written by a newer perch, in format %u; this one reads format %d, "
                         "so upgrade it",
                         path, big_endian(header + VERSION_AT, 4), RECORDING_VERSION);
    /* A commit that was cut off leaves a journal, from which SQLite mends the file. */
    char journal[4200];
    snprintf(journal, sizeof journal, "%s-journal", path);
    uint64_t size =
        (uint64_t)big_endian(header + PAGE_SIZE_AT, 2) * big_endian(header + PAGE_COUNT_AT, 4);
    if (!whole || ((uint64_t)file.st_size < size && access(journal, F_OK) != 0))
        return error_new(PERCH_ERROR_ARGUMENT, "%s is truncated%s; copy it again", path,
                         got ? "" : " to nothing");
    return NULL;
}

perch_error *recording_open(struct recording *recording, const char *path)
{
    *recording = (struct recording){0};
    perch_error *error = check_header(path);
    if (error)
        return error;
    connect(recording, path, path);
    recording_choose_all(recording);
    return recording_status(recording);
}

void recording_close(struct recording *recording)
{
    for (size_t i = 0; i < recording->statements.capacity; i++)
        if (recording->statements.entries[i].key)
            sqlite3_finalize((sqlite3_stmt *)recording->statements.entries[i].value);
    table_free(&recording->statements);
    sqlite3_close(recording->db);
    perch_error_free(recording->error);
    free(recording->name);
    *recording = (struct recording){0};
}

int64_t recording_function(struct recording *recording, const char *symbol, const char *library)
{
    AUTO_FREE char *clean_symbol = text_clean(must_have(strdup(symbol)));
    AUTO_FREE char *clean_library = text_clean(must_have(strdup(library)));
    int64_t id = db_run(recording, "SELECT id FROM functions WHERE symbol = ? AND library = ?",
                        "tt", clean_symbol, clean_library);
    if (id)
        return id;
    AUTO_FREE char *name = demangle(clean_symbol);
    return db_run(recording, "INSERT INTO functions VALUES (NULL, ?, ?, ?)", "ttt",
                  text_clean(name), clean_symbol, clean_library);
}
