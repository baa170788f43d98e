/* Opening a recording to read it. */
#include "recording/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

extern const char recording_version_1[];

enum { BUSY_TIMEOUT_MS = 10000, MOST_COPIES = 20, JOURNAL_NAME_SIZE = PATH_MAX + 16 };
enum { HEADER_SIZE = 100, PAGE_SIZE_AT = 16, PAGE_COUNT_AT = 28, VERSION_AT = 60 };
enum { APPLICATION_AT = 68 };

static uint32_t big_endian(const unsigned char *bytes, size_t size)
{
    uint32_t value = 0;
    while (size--)
        value = value << 8 | *bytes++;
    return value;
}

static void name_journal(const char *path, char journal[JOURNAL_NAME_SIZE])
{
    char real[PATH_MAX];
    snprintf(journal, JOURNAL_NAME_SIZE, "%s-journal", realpath(path, real) ? real : path);
}

/*
 * A commit that is under way, or was cut off, has a journal. The size is read after the look for
 * that, since the commit may end at any moment.
 */
static bool is_shorter_than(const unsigned char *header, int fd, const char *path)
{
    char journal[JOURNAL_NAME_SIZE];
    name_journal(path, journal);
    struct stat file;
    uint64_t size =
        (uint64_t)big_endian(header + PAGE_SIZE_AT, 2) * big_endian(header + PAGE_COUNT_AT, 4);
    return access(journal, F_OK) != 0 && fstat(fd, &file) == 0 && (uint64_t)file.st_size < size;
}

/* SQLite's own verdict on any of these is only "not a database" or "malformed". */
static perch_error *check_header(int fd, const char *path)
{
    static const char magic[] = "SQLite format 3";
    unsigned char header[HEADER_SIZE] = {0};
    ssize_t got = fd < 0 ? -1 : pread(fd, header, sizeof header, 0);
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
    if (!whole || is_shorter_than(header, fd, path))
        return error_new(PERCH_ERROR_ARGUMENT, "%s is truncated%s; copy it again", path,
                         got ? "" : " to nothing");
    return NULL;
}

static int copy_to_name(int from, const char *path)
{
    AUTO_CLOSE int to = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return to < 0 ? errno : file_copy(from, to);
}

/*
 * The writer may be alive on another host, whose locks we do not see. The file and its journal
 * belong together if no commit came between, and each commit changes the header. Returns 0 or an
 * errno.
 */
static int copy_with_journal(int fd, const char *path, const char *copy, const char *copy_journal)
{
    char journal[JOURNAL_NAME_SIZE];
    name_journal(path, journal);
    for (int attempt = 0; attempt < MOST_COPIES; attempt++) {
        char before[HEADER_SIZE], after[HEADER_SIZE];
        if (pread(fd, before, sizeof before, 0) < 0)
            return errno;
        AUTO_CLOSE int journal_fd = open(journal, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (journal_fd < 0 && errno != ENOENT)
            return errno;
        unlink(copy_journal);
        int number = copy_to_name(fd, copy);
        if (!number && journal_fd >= 0)
            number = copy_to_name(journal_fd, copy_journal);
        if (number || (pread(fd, after, sizeof after, 0) == sizeof after &&
                       memcmp(before, after, sizeof after) == 0))
            return number;
    }
    return EBUSY;
}

/* The transaction lasts until the close, so that all queries see the same commit. */
static const char begin_reading[] = "BEGIN; SELECT count(*) FROM sqlite_master";

/* To undo a commit that was cut off, SQLite writes to the file. So it gets a copy. */
static void open_mended_copy(struct recording *recording, int fd, const char *path)
{
    const char *temporary = getenv("TMPDIR");
    char folder[PATH_MAX], copy[PATH_MAX + 16], journal[PATH_MAX + 32];
    snprintf(folder, sizeof folder, "%s/perch-XXXXXX",
             temporary && *temporary ? temporary : P_tmpdir);
    int number = mkdtemp(folder) ? 0 : errno;
    snprintf(copy, sizeof copy, "%s/copy", folder);
    snprintf(journal, sizeof journal, "%s-journal", copy);
    if (!number)
        number = copy_with_journal(fd, path, copy, journal);
    recording_close(recording);
    if (number) {
        db_fail(recording, error_system(number,
                                        "%s has an unfinished commit, and cannot be copied to %s "
                                        "to be read there (TMPDIR names another folder)",
                                        path, folder));
    } else {
        db_connect(recording, copy, path, WRITE_ALONE);
        db_script(recording, begin_reading);
    }
    unlink(journal);
    unlink(copy);
    rmdir(folder);
}

static perch_error *connect_to_read(struct recording *recording, const char *path)
{
    /* Closing any descriptor of a file drops all our locks on it, so this one goes first. */
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    perch_error *error = check_header(fd, path);
    if (!error)
        db_connect(recording, path, path, file_has_locks(fd) ? READ_SHARED : READ_UNLOCKED);
    return error;
}

perch_error *recording_open(struct recording *recording, const char *path)
{
    *recording = (struct recording){0};
    perch_error *error = connect_to_read(recording, path);
    if (error)
        return error;
    sqlite3_busy_timeout(recording->db, BUSY_TIMEOUT_MS);
    db_script(recording, begin_reading);
    if (recording->error && sqlite3_errcode(recording->db) == SQLITE_READONLY) {
        AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        open_mended_copy(recording, fd, path);
    }
    if (db_run(recording, "PRAGMA user_version", "") < 2)
        db_script(recording, recording_version_1);
    return recording_status(recording);
}
