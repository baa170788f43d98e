#include "report/output.h"

#include "recording/merge.h"
#include "report/report.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

static const struct {
    const char *extension;
    void (*write)(struct report *report);
} formats[FORMAT_UNKNOWN] = {
    {".db", NULL},         {".csv", write_csv},       {".json", write_trace_events},
    {".html", write_html}, {".folded", write_folded}, {".pb.gz", write_pprof},
};

enum format format_of(const char *pattern)
{
    enum format format = 0;
    size_t length = strlen(pattern);
    for (; format < FORMAT_UNKNOWN; format++) {
        size_t tail = strlen(formats[format].extension);
        if (length >= tail && strcasecmp(pattern + length - tail, formats[format].extension) == 0)
            break;
    }
    return format;
}

const char *output_obstacle(const char *pattern, const char *kind)
{
    enum format format = format_of(pattern);
    if (format == FORMAT_UNKNOWN)
        return "its extension must be .db, .csv, .json, .html, .folded or .pb.gz";
    if (strlen(pattern) > PATH_MAX / 2)
        return "its name is too long";
    for (const char *at = pattern; (at = strchr(at, '%')); at += 2)
        if (!strchr("phr%", at[1]))
            return "only %p, %h, %r and %% may be used in its name";
    if (kind && strcmp(kind, "trace") == 0 && format >= FORMAT_FOLDED)
        return "that format holds stacks, which only perch cpu and perch heap record";
    return NULL;
}

/* A recording from elsewhere must not choose the folder through its host's name. */
static void write_host(FILE *name, const char *host)
{
    for (const char *c = host; *c; c++)
        putc(*c == '/' || (*c == '.' && c == host) ? '_' : *c, name);
}

void output_expand(const char *pattern, const char *host, int64_t pid, int64_t rank,
                   char path[PATH_MAX])
{
    FILE *name = must_have(fmemopen(path, PATH_MAX, "w"));
    for (; *pattern; pattern++) {
        if (*pattern != '%' || *++pattern == '%')
            putc(*pattern, name);
        else if (*pattern == 'h')
            write_host(name, host);
        else if (*pattern == 'r' && rank < 0)
            fputs("none", name);
        else
            fprintf(name, "%" PRId64, *pattern == 'p' ? pid : rank);
    }
    fclose(name);
    path[PATH_MAX - 1] = '\0';
}

perch_error *draft_create(struct draft *draft, const char *path)
{
    *draft = (struct draft){0};
    struct stat file;
    bool exists = stat(path, &file) == 0;
    if (exists && (S_ISDIR(file.st_mode) || access(path, W_OK) != 0))
        return error_system(S_ISDIR(file.st_mode) ? EISDIR : errno, "cannot write %s", path);
    if (!realpath(path, draft->final))
        snprintf(draft->final, sizeof draft->final, "%s", path);
    draft->in_place = exists && !S_ISREG(file.st_mode);
    if (draft->in_place && format_of(path) == FORMAT_DB)
        return error_new(PERCH_ERROR_ARGUMENT,
                         "cannot write %s: a recording must be a regular file", path);
    if (draft->in_place) {
        snprintf(draft->path, sizeof draft->path, "%s", path);
        return NULL;
    }
    for (int attempt = 0;; attempt++) {
        snprintf(draft->path, sizeof draft->path, "%.4000s.partial%.0d", draft->final, attempt);
        AUTO_CLOSE int fd = open(draft->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                 exists ? file.st_mode & 0777 : 0666);
        if (fd >= 0)
            return NULL;
        if (errno != EEXIST || attempt == 1000) {
            draft->path[0] = '\0';
            return error_system(errno, "cannot write %s", path);
        }
    }
}

perch_error *draft_publish(struct draft *draft)
{
    /* The journal of a recording that was cut off would be played back into its successor. */
    char journal[PATH_MAX + 16];
    snprintf(journal, sizeof journal, "%s-journal", draft->final);
    if (format_of(draft->final) == FORMAT_DB)
        unlink(journal);
    if (!draft->in_place && rename(draft->path, draft->final) != 0)
        return error_system(errno, "cannot rename %s to %s", draft->path, draft->final);
    draft->path[0] = '\0';
    return NULL;
}

void draft_discard(struct draft *draft)
{
    if (draft->path[0] && !draft->in_place)
        unlink(draft->path);
    draft->path[0] = '\0';
}

static void report_begin(struct report *report, struct recording *recording)
{
    *report = (struct report){.recording = recording, .limit = -1};
    processes_load(&report->processes, recording);
    const struct processes *all = &report->processes;
    if (all->items && processes_of_kind(all, all->items->kind) == all->count)
        report->kind = all->items->kind;
}

perch_error *output_text(struct recording *recording, FILE *file, int64_t limit, bool live)
{
    struct report report;
    recording_choose_all(recording);
    report_begin(&report, recording);
    report.file = file;
    report.limit = limit;
    if (!recording->error)
        (live ? write_live_text : write_text)(&report);
    processes_free(&report.processes);
    return recording_status(recording);
}

static const char *content_obstacle(const struct report *report, const char *path)
{
    enum format format = format_of(path);
    if (!report->kind && (format == FORMAT_CSV || format >= FORMAT_FOLDED))
        return "that format holds one kind of recording, and these are of several; report each by "
               "itself";
    for (size_t i = 0; format == FORMAT_JSON && i < report->processes.count; i++)
        if (strcmp(report->processes.items[i].kind, "trace") == 0 &&
            !report->processes.items[i].has_timeline)
            return "the calls were recorded without a timeline; trace again with --timeline";
    return output_obstacle(formats[format].extension, report->kind);
}

static perch_error *write_stream(struct recording *recording, const char *draft, const char *path)
{
    struct report report;
    report_begin(&report, recording);
    const char *obstacle = content_obstacle(&report, path);
    perch_error *error =
        obstacle ? error_new(PERCH_ERROR_ARGUMENT, "cannot write %s: %s", path, obstacle) : NULL;
    if (!error && (report.file = fopen(draft, "we")))
        formats[format_of(path)].write(&report);
    bool failed = !report.file || ferror(report.file);
    if ((report.file && fclose(report.file) != 0) || (failed && !error))
        error = error_system(errno, "cannot write %s", path);
    processes_free(&report.processes);
    return error_first(recording_status(recording), error);
}

static perch_error *write_copy(struct recording *recording, const char *draft, const char *path)
{
    struct recording copy;
    perch_error *error = recording_create(&copy, draft, path);
    if (!error && !(error = recording_merge(&copy, recording, true)))
        error = recording_commit(&copy);
    recording_close(&copy);
    return error;
}

static perch_error *write_file(struct recording *recording, const char *path)
{
    struct draft draft;
    perch_error *error = draft_create(&draft, path);
    if (!error)
        error =
            (format_of(path) == FORMAT_DB ? write_copy : write_stream)(recording, draft.path, path);
    if (!error)
        error = draft_publish(&draft);
    draft_discard(&draft);
    return error;
}

perch_error *output_write(struct recording *recording, const char *pattern,
                          void (*announce)(const char *path))
{
    struct processes all;
    char path[PATH_MAX];
    recording_choose_all(recording);
    processes_load(&all, recording);
    db_script(recording,
              "CREATE TEMP TABLE IF NOT EXISTS files (path, process, PRIMARY KEY (path, process));"
              "DELETE FROM files");
    for (size_t i = 0; i < all.count; i++) {
        output_expand(pattern, all.items[i].host, all.items[i].pid, all.items[i].rank, path);
        db_run(recording, "INSERT INTO files VALUES (?,?)", "ti", path, all.items[i].id);
    }
    perch_error *error =
        all.count ? NULL
                  : error_new(PERCH_ERROR_ARGUMENT,
                              "cannot write %s: the recording holds no process", pattern);
    processes_free(&all);
    sqlite3_stmt *row = db_query(recording, "SELECT DISTINCT path FROM files", "");
    while (!error && db_next(recording, row)) {
        snprintf(path, sizeof path, "%s", sqlite3_column_text(row, 0));
        db_run(recording, "DELETE FROM chosen", "");
        db_run(recording, "INSERT INTO chosen SELECT process FROM files WHERE path = ?", "t", path);
        if (!(error = write_file(recording, path)))
            announce(path);
    }
    sqlite3_reset(row);
    return error_first(recording_status(recording), error);
}
