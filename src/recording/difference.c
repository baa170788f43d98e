#include "recording/difference.h"

#include "recording/call_tree.h"
#include "recording/summary.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

char *lasting_name(const char *name, bool native)
{
    static const char *const suffixes[] = {" [clone ", ".isra.",     ".constprop.",
                                           ".part.",   ".lto_priv.", ".llvm."};
    char *lasting = must_have(malloc(strlen(name) + sizeof " (unnamed code)"));
    strcpy(lasting, name);
    for (size_t i = 0; native && i < COUNT_OF(suffixes); i++) {
        char *suffix = strstr(lasting, suffixes[i]);
        if (suffix)
            *suffix = '\0';
    }
    if (native && ends_with(lasting, ".cold"))
        *strrchr(lasting, '.') = '\0';
    char *address = native ? strstr(lasting, "+0x") : NULL;
    if (address)
        strcpy(address, " (unnamed code)");
    return lasting;
}

/* `python_file` is "" for other languages. The latest `where` is kept. */
static struct change *change_of(struct comparison *comparison, const char *name,
                                const char *python_file, const char *where)
{
    char *lasting = lasting_name(name, !*python_file);
    struct entry *entry = table_add(
        &comparison->index, table_key(hash_bytes(HASH_SEED, lasting, strlen(lasting)),
                                      hash_bytes(HASH_SEED, python_file, strlen(python_file))));
    if (!entry->value) {
        MUST_APPEND(comparison->changes, comparison->count);
        entry->value = comparison->count;
    }
    struct change *change = &comparison->changes[entry->value - 1];
    free(change->name);
    free(change->where);
    change->name = lasting;
    change->where = must_have(strdup(where));
    return change;
}

/* The time during which at least one process was recorded. */
static double seconds_covered(struct recording *recording, const struct kind *kind)
{
    sqlite3_stmt *row =
        db_query(recording, "SELECT start_ns, duration_ns FROM processes WHERE kind = ? ORDER BY 1",
                 "t", kind->name);
    double covered = 0, end = -INFINITY;
    while (db_next(recording, row)) {
        double start = sqlite3_column_double(row, 0),
               next_end = start + sqlite3_column_double(row, 1);
        covered += fmax(next_end - fmax(start, end), 0);
        end = fmax(end, next_end);
    }
    return covered / 1e9;
}

struct reading {
    struct comparison *comparison;
    enum side side;
};

static void add_calls(void *context, const struct call_row *row)
{
    const struct reading *reading = context;
    struct comparison *comparison = reading->comparison;
    enum side side = reading->side;
    double seconds = comparison->seconds[side], mean = (double)row->mean_ns, squares = 0;
    for (size_t i = 0; i < row->bucket_count; i++)
        squares += row->buckets[i].count *
                   pow((row->buckets[i].low_ns + row->buckets[i].high_ns) / 2 - mean, 2);
    struct change *change = change_of(comparison, row->name, "", row->library);
    change->values[side] += (double)row->total_ns / seconds;
    change->rates[side] += (double)row->calls / seconds;
    comparison->totals[side] += (double)row->self_ns / seconds;
    /* Of two functions with one name, the one with more time comes first and gives the mean. */
    if (row->timed > 0 && change->means[side] == 0) {
        change->means[side] = mean;
        /* One call says nothing of the spread, which may be as large as the call itself. */
        change->variances[side] =
            row->timed > 1 ? squares / (double)(row->timed - 1) / (double)row->timed : mean * mean;
    }
}

static void add_functions(struct comparison *comparison, enum side side,
                          const struct call_tree *tree, size_t metric)
{
    double seconds = comparison->per_second ? comparison->seconds[side] : 1;
    comparison->totals[side] = (double)tree->nodes->total[metric] / seconds;
    for (const struct function_row *row = tree->functions + 1;
         row < tree->functions + tree->function_count; row++) {
        int64_t value = (comparison->with_callees ? row->total : row->self)[metric];
        if (!value || (comparison->with_callees && !row->function->own))
            continue;
        bool python = row->function->language == LANGUAGE_PYTHON;
        const struct profile_frame *frame = &tree->profile->frames[row->frame];
        char where[256];
        if (frame->line && (python || row->function->own))
            snprintf(where, sizeof where, "%.200s:%" PRId64, file_name(frame->file), frame->line);
        else
            snprintf(where, sizeof where, "%.200s", row->library);
        struct change *change = change_of(comparison, row->name, python ? row->library : "", where);
        change->values[side] += (double)value / seconds;
        change->selves[side] += (double)row->self[metric] / seconds;
    }
}

static struct comparison *add_comparison(struct difference *difference, const struct kind *kind,
                                         const struct metric *metric, const double seconds[SIDES])
{
    struct comparison *comparison = MUST_APPEND(difference->items, difference->count);
    *comparison = (struct comparison){.kind = *kind,
                                      .metric = *metric,
                                      .per_second = metric->unit != UNIT_COUNT,
                                      .seconds = {seconds[BEFORE], seconds[AFTER]}};
    return comparison;
}

static void compare_calls(struct difference *difference, struct recording *const sides[SIDES],
                          const struct kind *kind, const double seconds[SIDES])
{
    static const struct metric time = {.unit = UNIT_NANOSECONDS, .title = "Time in calls"};
    struct comparison *comparison = add_comparison(difference, kind, &time, seconds);
    comparison->of_calls = true;
    for (enum side side = BEFORE; side < SIDES; side++)
        calls_each(sides[side], BY_FUNCTION, -1, add_calls, &(struct reading){comparison, side});
    comparison_judge(comparison);
}

static void set_grains(struct comparison *comparison, struct recording *const sides[SIDES])
{
    for (enum side side = BEFORE; comparison->per_second && side < SIDES; side++) {
        int64_t interval =
            db_run(sides[side], "SELECT max(0, max(interval)) FROM processes WHERE kind = ?", "t",
                   comparison->kind.name);
        for (size_t i = 0; i < comparison->count; i++)
            comparison->changes[i].grains[side] = (double)interval / comparison->seconds[side];
    }
}

static void compare_samples(struct difference *difference, struct recording *const sides[SIDES],
                            const struct kind *kind, const double seconds[SIDES])
{
    struct profile profiles[SIDES];
    struct call_tree trees[SIDES];
    for (enum side side = BEFORE; side < SIDES; side++) {
        profile_load(&profiles[side], sides[side], kind);
        call_tree_build(&trees[side], &profiles[side], profiles[side].rows,
                        profiles[side].row_count, TREE_PLAIN);
    }
    int weight = kind_metric_in(kind, FIELD_WEIGHT);
    const size_t metrics[] = {kind->main, weight < 0 ? kind->main : (size_t)weight};
    for (size_t i = 0; i < (metrics[0] == metrics[1] ? 2U : 4U); i++) {
        struct comparison *comparison =
            add_comparison(difference, kind, &kind->metrics[metrics[i / 2]], seconds);
        comparison->with_callees = i % 2;
        for (enum side side = BEFORE; side < SIDES; side++)
            add_functions(comparison, side, &trees[side], metrics[i / 2]);
        set_grains(comparison, sides);
        comparison_judge(comparison);
    }
    for (enum side side = BEFORE; side < SIDES; side++) {
        call_tree_free(&trees[side]);
        profile_free(&profiles[side]);
    }
}

static perch_error *compare_kind(struct difference *difference,
                                 struct recording *const sides[SIDES], const struct kind *kind)
{
    double seconds[SIDES];
    bool needs_time = kind->has_calls || kind->metrics[kind->main].unit != UNIT_COUNT;
    for (enum side side = BEFORE; side < SIDES; side++) {
        seconds[side] = seconds_covered(sides[side], kind);
        if (needs_time && !(seconds[side] > 0))
            return error_new(PERCH_ERROR_ARGUMENT,
                             "%s covers no time, so it cannot be compared; record for longer",
                             sides[side]->name);
    }
    if (kind->has_calls)
        compare_calls(difference, sides, kind, seconds);
    if (kind->metric_count)
        compare_samples(difference, sides, kind, seconds);
    return NULL;
}

perch_error *difference_find(struct difference *difference, struct recording *before,
                             struct recording *after)
{
    *difference = (struct difference){0};
    struct recording *const sides[SIDES] = {before, after};
    struct kind old[MOST_KINDS], new[MOST_KINDS];
    size_t old_count = kinds_load(before, old), new_count = kinds_load(after, new);
    perch_error *error = error_first(recording_status(before), recording_status(after));
    for (size_t i = 0; i < new_count; i++)
        for (size_t j = 0; !error && j < old_count; j++)
            if (strcmp(new[i].name, old[j].name) == 0)
                error = compare_kind(difference, sides, &new[i]);
    if (error || difference->count)
        return error;
    return error_new(PERCH_ERROR_ARGUMENT,
                     "cannot compare %s, a recording of %s, with %s, one of %s; record both with "
                     "the same command",
                     before->name, old_count ? old->name : "nothing", after->name,
                     new_count ? new->name : "nothing");
}

void difference_free(struct difference *difference)
{
    for (size_t i = 0; i < difference->count; i++) {
        struct comparison *comparison = &difference->items[i];
        for (size_t j = 0; j < comparison->count; j++) {
            free(comparison->changes[j].name);
            free(comparison->changes[j].where);
        }
        free(comparison->changes);
        table_free(&comparison->index);
    }
    free(difference->items);
}
