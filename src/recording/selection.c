#include "recording/selection.h"

#include "recording/merge.h"
#include "recording/summary.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

enum { MOST_LISTED = 12 };

void numbers_add(struct numbers *numbers, int64_t first, int64_t last)
{
    *MUST_APPEND(numbers->items, numbers->count) = (struct number_range){first, last};
}

static bool numbers_have(const struct numbers *numbers, int64_t number)
{
    for (size_t i = 0; i < numbers->count; i++)
        if (number >= numbers->items[i].first && number <= numbers->items[i].last)
            return true;
    return !numbers->count;
}

bool selection_has_times(const struct selection *selection)
{
    return selection->from_ns || selection->to_ns;
}

bool selection_is_everything(const struct selection *selection)
{
    return !selection_has_times(selection) && !selection->pids.count && !selection->ranks.count &&
           !selection->processes.count && !selection->thread_count;
}

bool selection_has_process(const struct selection *selection, int64_t id, int64_t pid, int64_t rank)
{
    return numbers_have(&selection->processes, id) && numbers_have(&selection->pids, pid) &&
           numbers_have(&selection->ranks, rank);
}

bool selection_has_thread(const struct selection *selection, int64_t tid, const char *name)
{
    char id[24];
    snprintf(id, sizeof id, "%" PRId64, tid);
    for (size_t i = 0; i < selection->thread_count; i++) {
        const char *wanted = selection->threads[i];
        if (strcmp(wanted, id) == 0 ||
            (name && (strcmp(wanted, name) == 0 || fnmatch(wanted, name, 0) == 0)))
            return true;
    }
    return !selection->thread_count;
}

static perch_error *check_times(struct recording *whole, const struct selection *selection)
{
    struct processes all;
    processes_load(&all, whole);
    perch_error *error = NULL;
    for (size_t i = 0; !error && i < all.count; i++) {
        const struct process_row *process = &all.items[i];
        if (process->has_timeline || process->has_sample_times ||
            (process->kind_has_calls && calls_have_stacks(whole, true)) ||
            !selection_has_process(selection, process->id, process->pid, process->rank))
            continue;
        error = error_new(PERCH_ERROR_ARGUMENT,
                          "the %s recording of %s has no times, so --from and --to cannot select "
                          "from it; %s",
                          process->kind, process->label,
                          process->kind_has_calls
                              ? "trace again with --timeline"
                              : "it was made in format 1, so record it again with this perch");
    }
    processes_free(&all);
    return error;
}

static void list_column(FILE *text, struct recording *recording, const char *what, const char *sql)
{
    sqlite3_stmt *row = db_query(recording, sql, "");
    size_t count = 0;
    for (; db_next(recording, row); count++) {
        AUTO_FREE char *item = db_text(row, 0);
        if (!count)
            fprintf(text, "; %s %.40s", what, item);
        else if (count < MOST_LISTED)
            fprintf(text, ", %.40s", item);
    }
    if (count > MOST_LISTED)
        fprintf(text, " and %zu more", count - MOST_LISTED);
    if (!count)
        fprintf(text, "; no %s", what);
}

static void describe_span(FILE *text, struct recording *recording)
{
    int64_t start = recording_start(recording);
    int64_t end = recording_end(recording);
    char clock[32] = "?";
    struct tm parts;
    if (localtime_r(&(time_t){start / 1000000000}, &parts))
        strftime(clock, sizeof clock, "%F %T", &parts);
    fprintf(text, "it covers 0s to %.2fs, from %s", ((double)end - (double)start) / 1e9, clock);
}

#define RUNS(column)                                                                               \
    "SELECT iif(min(n) = max(n), n, min(n) || '-' || max(n)) FROM (SELECT n, n - row_number() "    \
    "OVER (ORDER BY n) run FROM (SELECT DISTINCT " column " n FROM processes WHERE n NOT NULL)) "  \
    "GROUP BY run ORDER BY min(n)"

static perch_error *nothing_selected(struct recording *whole)
{
    AUTO_FREE char *contents = NULL;
    size_t size;
    FILE *text = must_have(open_memstream(&contents, &size));
    describe_span(text, whole);
    list_column(text, whole, "pids", "SELECT DISTINCT pid FROM processes ORDER BY 1");
    list_column(text, whole, "ranks", RUNS("rank"));
    list_column(text, whole, "threads",
                "SELECT name || iif(count(*) = 1, ' (' || tid || ')', '') FROM threads "
                "GROUP BY name ORDER BY min(tid)");
    fclose(text);
    return error_new(PERCH_ERROR_ARGUMENT, "nothing in %s matches the selection: %s", whole->name,
                     contents);
}

static bool is_empty(struct recording *part, const struct selection *selection)
{
    /* That a whole process did nothing is an answer. */
    if (!selection_has_times(selection) && !selection->thread_count)
        return !db_run(part, "SELECT count(*) FROM processes", "");
    return !db_run(part,
                   "SELECT EXISTS (SELECT 1 FROM samples) OR EXISTS (SELECT 1 FROM calls) "
                   "OR EXISTS (SELECT 1 FROM in_flight) OR EXISTS (SELECT 1 FROM slow_calls)",
                   "");
}

perch_error *recording_select(struct recording *part, struct recording *whole,
                              const struct selection *selection)
{
    perch_error *error = recording_create(part, "", whole->name);
    if (!error && selection_has_times(selection))
        error = check_times(whole, selection);
    if (!error)
        error = recording_merge(part, whole, selection);
    if (!error && is_empty(part, selection))
        error = nothing_selected(whole);
    part->lacks_members =
        selection->pids.count || selection->ranks.count || selection->thread_count;
    return error;
}
