#include "report/output.h"

#include "recording/merge.h"
#include "report/report.h"

#include <errno.h>
#include <inttypes.h>

static const struct {
    const char *extension;
    void (*write)(struct report *report);
} formats[FORMAT_UNKNOWN] = {
    {".db", NULL},         {".csv", write_csv},       {".json", write_trace_events},
    {".html", write_html}, {".folded", write_folded}, {".pb.gz", write_pprof},
};

static const char no_stacks[] = "that format holds stacks, which this kind of recording lacks; "
                                "perch cpu and perch heap record them";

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

bool format_has_times(enum format format)
{
    return format == FORMAT_DB || format == FORMAT_JSON || format == FORMAT_HTML;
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
    const struct kind *known = kind ? kind_named(kind) : NULL;
    if (known && !known->metric_count && format >= FORMAT_FOLDED)
        return no_stacks;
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

void report_begin(struct report *report, struct recording *recording, FILE *file)
{
    *report = (struct report){
        .recording = recording, .origin_ns = recording_start(recording), .file = file, .limit = -1};
    processes_load(&report->processes, recording);
    report->kind_count = kinds_load(recording, report->kinds);
}

void report_end(struct report *report)
{
    processes_free(&report->processes);
    short_names_free(&report->short_names);
}

perch_error *output_view(struct recording *recording, FILE *file,
                         void (*write)(struct report *report))
{
    struct report report;
    report_begin(&report, recording, file);
    if (!recording->error)
        write(&report);
    report_end(&report);
    return recording_status(recording);
}

static bool holds_one_kind(enum format format)
{
    return format == FORMAT_CSV || format == FORMAT_FOLDED || format == FORMAT_PPROF;
}

/* Nobody knows beforehand whether `perch why` will load the heap tool, so no file depends on it. */
bool output_leaves_out_heap(struct recording *recording, const char *pattern)
{
    return holds_one_kind(format_of(pattern)) &&
           db_run(recording,
                  "SELECT count(DISTINCT kind) = 2 AND min(kind IN ('why', 'heap')) FROM processes",
                  "");
}

static const char *content_obstacle(const struct report *report, enum format format)
{
    if (report->kind_count != 1 && holds_one_kind(format))
        return "that format holds one kind of recording, and these are of several; choose one with "
               "--kind";
    for (size_t i = 0; format == FORMAT_JSON && i < report->processes.count; i++)
        if (report->processes.items[i].kind_has_calls && !report->processes.items[i].has_timeline &&
            !calls_have_stacks(report->recording, true))
            return "the calls were recorded without a timeline; trace again with --timeline";
    return format >= FORMAT_FOLDED && !report->kinds->metric_count ? no_stacks : NULL;
}

static perch_error *write_stream(struct recording *recording, int64_t origin_ns, const char *draft,
                                 const char *path)
{
    struct report report;
    report_begin(&report, recording, NULL);
    report.origin_ns = origin_ns;
    if (output_leaves_out_heap(recording, path))
        report.kind_count = 1;
    const char *obstacle = content_obstacle(&report, format_of(path));
    perch_error *error =
        obstacle ? error_new(PERCH_ERROR_ARGUMENT, "cannot write %s: %s", path, obstacle) : NULL;
    if (!error && (report.file = fopen(draft, "we")))
        formats[format_of(path)].write(&report);
    bool failed = !report.file || ferror(report.file);
    if ((report.file && fclose(report.file) != 0) || (failed && !error))
        error = error_system(errno, "cannot write %s", path);
    report_end(&report);
    return error_first(recording_status(recording), error);
}

static perch_error *write_part(struct recording *whole, const struct selection *selection,
                               int64_t origin_ns, const char *draft, const char *path)
{
    bool is_recording = format_of(path) == FORMAT_DB;
    if (!is_recording && selection_is_everything(selection))
        return write_stream(whole, origin_ns, draft, path);
    struct recording part;
    perch_error *error = recording_create(&part, is_recording ? draft : "", path);
    if (!error)
        error = recording_merge(&part, whole, selection);
    if (!error)
        error =
            is_recording ? recording_finish(&part) : write_stream(&part, origin_ns, draft, path);
    recording_close(&part);
    return error;
}

static perch_error *write_file(struct recording *whole, const struct selection *selection,
                               int64_t origin_ns, const char *path)
{
    struct draft draft;
    perch_error *error = draft_create(&draft, path);
    if (!error)
        error = write_part(whole, selection, origin_ns, draft.path, path);
    if (!error)
        error = draft_publish(&draft);
    draft_discard(&draft);
    return error;
}

struct named_part {
    char *path;
    struct selection selection;
};

/* One part for each name that the pattern takes. Returns how many there are. */
static size_t list_parts(struct recording *recording, const char *pattern,
                         struct named_part **parts)
{
    struct processes all;
    struct table index = {0};
    size_t count = 0;
    enum format format = format_of(pattern);
    processes_load(&all, recording);
    for (size_t i = 0; i < all.count; i++) {
        char path[PATH_MAX];
        output_expand(pattern, all.items[i].host, all.items[i].pid, all.items[i].rank, path);
        struct entry *entry =
            table_add(&index, table_key(hash_bytes(HASH_SEED, path, strlen(path)), 0));
        if (!entry->value) {
            *MUST_APPEND(*parts, count) = (struct named_part){
                must_have(strdup(path)), {.without_events = !format_has_times(format)}};
            entry->value = count;
        }
        numbers_add(&(*parts)[entry->value - 1].selection.processes, all.items[i].id,
                    all.items[i].id);
    }
    if (count == 1)
        (*parts)->selection.processes.count = 0;
    processes_free(&all);
    table_free(&index);
    return count;
}

static void free_parts(struct named_part *parts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(parts[i].path);
        free(parts[i].selection.processes.items);
    }
    free(parts);
}

perch_error *output_write(struct recording *recording, const char *pattern,
                          void (*announce)(const char *path))
{
    enum { FEW_PARTS = 8 };
    struct named_part *parts = NULL;
    size_t count = list_parts(recording, pattern, &parts);
    if (!count)
        return error_first(recording_status(recording),
                           error_new(PERCH_ERROR_ARGUMENT,
                                     "cannot write %s: the recording holds no process", pattern));
    /* Without indexes, each part would take a pass over the whole. */
    struct recording indexed = {0}, *whole = count > FEW_PARTS ? &indexed : recording;
    perch_error *error = NULL;
    if (whole == &indexed) {
        struct selection all = {.without_events = parts->selection.without_events};
        error = recording_select(&indexed, recording, &all);
        recording_index_by_process(&indexed);
        free_parts(parts, count);
        parts = NULL;
        count = list_parts(&indexed, pattern, &parts);
    }
    int64_t origin_ns = recording_start(recording);
    for (size_t i = 0; !error && i < count; i++)
        if (!(error = write_file(whole, &parts[i].selection, origin_ns, parts[i].path)))
            announce(parts[i].path);
    free_parts(parts, count);
    recording_close(&indexed);
    return error_first(recording_status(recording), error);
}
