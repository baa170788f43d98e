/*
 * A file that others read while it is written. As a rule, SQLite's locks keep them apart. Where
 * there are no locks, or a reader holds on to its own, the recording goes on in a file without a
 * name, and whole copies of that are renamed into place. A reader keeps the copy that it opened.
 */
#include "recording/internal.h"

#include "base/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#define LONGEST_HELD_UP (1 * SECOND)

/* Copying takes no more than one part in this many of the time. */
enum { COPYING_SHARE = 100 };
enum { COMMIT_ATTEMPTS = 10, LAST_COMMIT_ATTEMPTS = 100 };

struct sharing {
    char *path;
    mode_t mode;
    uint64_t held_up_since; /* 0 if the latest commit went through */
    int unnamed;            /* -1 while the file is written in place */
    uint64_t next_copy_at;
};

static int create_beside(struct recording *recording, char name[PATH_MAX])
{
    snprintf(name, PATH_MAX, "%.4000s.XXXXXX", recording->sharing->path);
    int fd = mkostemp(name, O_CLOEXEC);
    if (fd < 0)
        db_fail(recording, error_system(errno, "cannot write a file beside %s", recording->name));
    return fd;
}

static void publish(struct recording *recording)
{
    struct sharing *sharing = recording->sharing;
    uint64_t start = now_ns();
    char name[PATH_MAX];
    int fd = create_beside(recording, name);
    if (fd < 0)
        return;
    /* Some file systems have no modes, which is no reason to fail. */
    fchmod(fd, sharing->mode);
    int number = file_copy(sharing->unnamed, fd);
    if (close(fd) != 0 && !number)
        number = errno;
    if (!number && rename(name, sharing->path) != 0)
        number = errno;
    if (number) {
        unlink(name);
        db_fail(recording, error_system(number, "cannot write %s", recording->name));
    }
    sharing->next_copy_at = start + (now_ns() - start) * COPYING_SHARE;
}

static void copy_table(struct recording *into, struct recording *from, const char *table)
{
    char sql[256];
    sqlite3_stmt *row = NULL, *insert = NULL;
    snprintf(sql, sizeof sql, "SELECT * FROM %s", table);
    if (sqlite3_prepare_v2(from->db, sql, -1, &row, NULL) != SQLITE_OK)
        db_note_failure(from);
    int columns = sqlite3_column_count(row);
    int used = snprintf(sql, sizeof sql, "INSERT INTO %s VALUES (", table);
    for (int i = 0; i < columns; i++)
        used += snprintf(sql + used, sizeof sql - (size_t)used, i + 1 < columns ? "?," : "?)");
    if (sqlite3_prepare_v2(into->db, sql, -1, &insert, NULL) != SQLITE_OK)
        db_note_failure(into);
    while (!into->error && db_next(from, row)) {
        sqlite3_reset(insert);
        for (int i = 0; i < columns; i++)
            sqlite3_bind_value(insert, i + 1, sqlite3_column_value(row, i));
        db_next(into, insert);
    }
    sqlite3_finalize(row);
    sqlite3_finalize(insert);
}

/* SQLite's backup refuses a source with an open transaction, so the rows are copied one by one. */
static void move_to_unnamed_file(struct recording *recording)
{
    char name[PATH_MAX];
    if ((recording->sharing->unnamed = create_beside(recording, name)) < 0)
        return;
    struct recording next;
    db_connect(&next, name, recording->name, WRITE_ALONE);
    db_initialize(&next, WRITE_ALONE);
    unlink(name);
    sqlite3_stmt *table =
        recording->db
            ? db_query(recording, "SELECT name FROM sqlite_master WHERE type = 'table'", "")
            : NULL;
    while (db_next(recording, table))
        copy_table(&next, recording, db_raw_text(table, 0));
    db_disconnect(recording);
    recording->db = next.db;
    db_fail(recording, next.error);
    free(next.name);
}

/* False if a reader is in the way. The transaction then stays open, and loses nothing. */
static bool commit_in_place(struct recording *recording, int attempts)
{
    int result;
    while ((result = sqlite3_exec(recording->db, "COMMIT; BEGIN", NULL, NULL, NULL)) ==
           SQLITE_BUSY) {
        if (!--attempts)
            return false;
        usleep(1000);
    }
    if (result != SQLITE_OK)
        db_note_failure(recording);
    recording->sharing->held_up_since = 0;
    return true;
}

void sharing_commit(struct recording *recording, bool last)
{
    struct sharing *sharing = recording->sharing;
    if (recording->error)
        return;
    if (sharing->unnamed < 0) {
        if (commit_in_place(recording, last ? LAST_COMMIT_ATTEMPTS : COMMIT_ATTEMPTS))
            return;
        if (!sharing->held_up_since)
            sharing->held_up_since = now_ns();
        if (!last && now_ns() - sharing->held_up_since < LONGEST_HELD_UP)
            return;
        move_to_unnamed_file(recording);
    }
    db_script(recording, "COMMIT; BEGIN");
    if (!recording->error && (last || now_ns() >= sharing->next_copy_at))
        publish(recording);
}

perch_error *recording_create_live(struct recording *recording, const char *path, const char *name)
{
    *recording = (struct recording){0};
    struct stat file;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &file) != 0)
        return error_system(errno, "cannot write %s", name);
    bool has_locks = file_has_locks(fd);
    close(fd);
    if (has_locks) {
        db_connect(recording, path, name, WRITE_SHARED);
        /* A reader that came early may be looking at the empty file. */
        sqlite3_busy_timeout(recording->db, LONGEST_HELD_UP / MILLISECOND);
        db_initialize(recording, WRITE_SHARED);
        sqlite3_busy_timeout(recording->db, 0);
    } else {
        recording->name = must_have(strdup(name));
    }
    recording->sharing = must_have(malloc(sizeof *recording->sharing));
    *recording->sharing = (struct sharing){
        .path = must_have(strdup(path)), .mode = file.st_mode & 0777, .unnamed = -1};
    if (!has_locks)
        move_to_unnamed_file(recording);
    perch_error *error = recording_commit(recording);
    recording->sharing->next_copy_at = 0;
    return error;
}

void sharing_free(struct sharing *sharing)
{
    if (!sharing)
        return;
    close_variable(&sharing->unnamed);
    free(sharing->path);
    free(sharing);
}
