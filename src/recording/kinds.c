#include "recording/kinds.h"

#include "base/text.h"

const char *const unit_words[UNITS] = {"count", "nanoseconds", "bytes"};

static const char *const field_words[ALL_FIELDS] = {"samples.count",      "samples.weight",
                                                    "samples.live_count", "samples.live_weight",
                                                    "calls.calls",        "calls.total_ns"};

static const struct metric call_metrics[] = {
    {"calls", UNIT_COUNT, "Calls", "calls", FIELD_CALLS, STATE_NONE},
    {"call_time", UNIT_NANOSECONDS, "Time in calls", "ns", FIELD_CALL_TIME, STATE_NONE},
};

#define ELAPSED_TIME                                                                               \
    .metrics =                                                                                     \
        {{"samples", UNIT_COUNT, "Samples", "samples", FIELD_COUNT, STATE_NONE},                   \
         {"wall", UNIT_NANOSECONDS, "Elapsed time", "ns", FIELD_WEIGHT, STATE_NONE},               \
         {"running", UNIT_NANOSECONDS, "Running", "running_ns", FIELD_WEIGHT, STATE_RUNNING},      \
         {"ready", UNIT_NANOSECONDS, "Ready to run", "ready_ns", FIELD_WEIGHT, STATE_READY},       \
         {"waiting", UNIT_NANOSECONDS, "Waiting", "waiting_ns", FIELD_WEIGHT, STATE_WAITING},      \
         {"gil", UNIT_NANOSECONDS, "Waiting for the GIL", "gil_ns", FIELD_WEIGHT, STATE_GIL},      \
         {"stopped", UNIT_NANOSECONDS, "Stopped", "stopped_ns", FIELD_WEIGHT, STATE_STOPPED}},     \
    .metric_count = 7, .main = 1

/* In the order in which a report shows them. */
static const struct kind own_kinds[] = {
    {.name = "why", .view = "why", ELAPSED_TIME},
    {.name = "trace", .view = "calls", .has_calls = true},
    {.name = "cpu",
     .view = "functions",
     .metrics = {{"samples", UNIT_COUNT, "Samples", "samples", FIELD_COUNT, STATE_NONE},
                 {"cpu", UNIT_NANOSECONDS, "CPU time", "ns", FIELD_WEIGHT, STATE_NONE}},
     .metric_count = 2,
     .main = 1},
    {.name = "heap",
     .view = "allocations",
     .metrics =
         {{"alloc_objects", UNIT_COUNT, "Allocated blocks", "blocks", FIELD_COUNT, STATE_NONE},
          {"alloc_space", UNIT_BYTES, "Allocated", "bytes", FIELD_WEIGHT, STATE_NONE},
          {"inuse_objects", UNIT_COUNT, "Live blocks", "live_blocks", FIELD_LIVE_COUNT, STATE_NONE},
          {"inuse_space", UNIT_BYTES, "Live memory", "live_bytes", FIELD_LIVE_WEIGHT, STATE_NONE}},
     .metric_count = 4,
     .main = 3},
    {.name = "wall", .view = "wall", ELAPSED_TIME},
    {.name = "stacks",
     .view = "stacks",
     .metrics = {{"threads", UNIT_COUNT, "Threads", "threads", FIELD_COUNT, STATE_NONE}},
     .metric_count = 1},
};

const struct kind *kind_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(own_kinds); i++)
        if (strcmp(own_kinds[i].name, name) == 0)
            return &own_kinds[i];
    return NULL;
}

int kind_metric_in(const struct kind *kind, enum field field)
{
    for (size_t i = 0; i < kind->metric_count; i++)
        if (kind->metrics[i].field == field && kind->metrics[i].state == STATE_NONE)
            return (int)i;
    return -1;
}

static void save_metric(struct recording *recording, const struct kind *kind, size_t position,
                        const struct metric *metric, bool is_main)
{
    db_run(recording, "INSERT INTO metrics VALUES (?,?,?,?,?,?,?,?,?)", "titttttti", kind->name,
           (int64_t)position, metric->name, unit_words[metric->unit], metric->title,
           metric->heading, field_words[metric->field], state_words[metric->state],
           (int64_t)is_main);
}

void kind_save(struct recording *recording, const struct kind *kind)
{
    if (db_run(recording, "SELECT 1 FROM kinds WHERE name = ?", "t", kind->name))
        return;
    db_run(recording, "INSERT INTO kinds VALUES (?,?)", "tt", kind->name, kind->view);
    for (size_t i = 0; i < kind->metric_count; i++)
        save_metric(recording, kind, i, &kind->metrics[i], i == kind->main);
    for (size_t i = 0; kind->has_calls && i < COUNT_OF(call_metrics); i++)
        save_metric(recording, kind, kind->metric_count + i, &call_metrics[i],
                    !kind->metric_count && call_metrics[i].field == FIELD_CALL_TIME);
}

static void copy_column(char *to, size_t size, sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    text_copy(to, size, text ? text : "", text ? strlen(text) : 0);
}

static void load_metrics(struct recording *recording, struct kind *kind)
{
    sqlite3_stmt *row = db_query(recording,
                                 "SELECT name, unit, title, heading, field, state, main "
                                 "FROM metrics WHERE kind = ? ORDER BY position",
                                 "t", kind->name);
    while (db_next(recording, row)) {
        enum field field = db_term(row, 4, field_words, ALL_FIELDS);
        kind->has_calls |= field >= FIELDS;
        if (field >= FIELDS || kind->metric_count == MOST_METRICS)
            continue;
        if (db_int(row, 6))
            kind->main = kind->metric_count;
        struct metric *metric = &kind->metrics[kind->metric_count++];
        *metric = (struct metric){.unit = db_term(row, 1, unit_words, UNITS),
                                  .field = field,
                                  .state = db_term(row, 5, state_words, STATES)};
        copy_column(metric->name, sizeof metric->name, row, 0);
        copy_column(metric->title, sizeof metric->title, row, 2);
        copy_column(metric->heading, sizeof metric->heading, row, 3);
    }
}

static size_t position_of(const struct kind *kind)
{
    const struct kind *own = kind_named(kind->name);
    return own ? (size_t)(own - own_kinds) : COUNT_OF(own_kinds);
}

static int in_report_order(const void *left, const void *right)
{
    const struct kind *a = left, *b = right;
    int difference = (int)position_of(a) - (int)position_of(b);
    return difference ? difference : strcmp(a->name, b->name);
}

size_t kinds_load(struct recording *recording, struct kind kinds[MOST_KINDS])
{
    size_t count = 0;
    sqlite3_stmt *row = db_query(recording,
                                 "SELECT kind, view FROM (SELECT DISTINCT kind FROM processes) "
                                 "LEFT JOIN kinds ON name = kind LIMIT ?",
                                 "i", (int64_t)MOST_KINDS);
    while (db_next(recording, row)) {
        struct kind *kind = memset(&kinds[count++], 0, sizeof *kind);
        copy_column(kind->name, sizeof kind->name, row, 0);
        copy_column(kind->view, sizeof kind->view, row, 1);
        load_metrics(recording, kind);
        /* Version 1 lists nothing, and its kinds are ours. */
        const struct kind *own = kind_named(kind->name);
        if (own && !kind->metric_count && !kind->has_calls)
            *kind = *own;
    }
    qsort(kinds, count, sizeof *kinds, in_report_order);
    return count;
}
