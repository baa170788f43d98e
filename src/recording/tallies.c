/* Samples: the totals of each stack, in `samples`, and when they came, in `sample_times`. */
#include "recording/internal.h"

#include "base/wait.h"
#include "recording/kinds.h"

#include <math.h>

#define SHORTEST_SLOT ((int64_t)(100 * MILLISECOND))

/* Allocations share a row for longer as the run grows longer. */
enum { SLOTS_PER_RUN = 500 };

struct tally {
    double fields[FIELDS];
    int64_t row;
    int64_t moment, moment_start, moment_end; /* its latest row of sample_times */
    int64_t interval;
    bool changed;
};

/* What is still to be added to a row of sample_times. */
struct change {
    int64_t moment, span_ns;
    double fields[FIELDS];
};

struct tallies {
    struct table index, change_index;
    struct table intervals; /* of each process */
    struct tally *items;
    uint32_t *changed;
    struct change *changes;
    size_t count, changed_count, change_count;
    int64_t first_time;
    bool cut_is_noted;
};

static struct tallies *tallies_of(struct recording *recording)
{
    if (!recording->tallies)
        recording->tallies = must_have(calloc(1, sizeof *recording->tallies));
    return recording->tallies;
}

static int64_t interval_of(struct recording *recording, int64_t process)
{
    struct entry *entry =
        table_add(&recording->tallies->intervals, table_key((uint64_t)process, 0));
    if (!entry->extra++)
        entry->value = (uint64_t)db_run(recording, "SELECT interval FROM processes WHERE id = ?",
                                        "i", process);
    return (int64_t)entry->value;
}

static size_t find_tally(struct recording *recording, const struct new_sample *sample)
{
    struct tallies *tallies = tallies_of(recording);
    uint64_t flags =
        (uint64_t)sample->state << 2 | (uint64_t)sample->holds_gil << 1 | sample->unmoved;
    uint64_t key =
        table_key(table_key((uint64_t)sample->process, (uint64_t)sample->tid),
                  table_key((uint64_t)sample->frame, (uint64_t)sample->wait << 8 | flags));
    struct entry *entry = table_add(&tallies->index, key);
    names_count_sample(recording, !entry->value, sample->live);
    if (!entry->value) {
        int64_t row =
            db_run(recording, "INSERT INTO samples VALUES (NULL,?,?,?,0,0,0,0,?,?,?,?)", "iiitzii",
                   sample->process, sample->tid, sample->frame, state_words[sample->state],
                   sample->wait, (int64_t)sample->holds_gil, (int64_t)sample->unmoved);
        *MUST_APPEND(tallies->items, tallies->count) =
            (struct tally){.row = row, .interval = interval_of(recording, sample->process)};
        entry->value = tallies->count;
    }
    return entry->value - 1;
}

static void add_to_tally(struct tallies *tallies, size_t index, const double *fields)
{
    struct tally *tally = &tallies->items[index];
    for (int i = 0; i < FIELDS; i++)
        tally->fields[i] += fields[i];
    if (!tally->changed)
        *MUST_APPEND(tallies->changed, tallies->changed_count) = (uint32_t)index;
    tally->changed = true;
}

static void add_to_moment(struct tallies *tallies, int64_t moment, int64_t span_ns,
                          const double *fields)
{
    struct entry *entry = table_add(&tallies->change_index, table_key((uint64_t)moment, 0));
    if (!entry->value) {
        MUST_APPEND(tallies->changes, tallies->change_count)->moment = moment;
        entry->value = tallies->change_count;
    }
    struct change *change = &tallies->changes[entry->value - 1];
    change->span_ns = MAX(change->span_ns, span_ns);
    for (int i = 0; i < FIELDS; i++)
        change->fields[i] += fields[i];
}

static bool joins_latest(const struct tallies *tallies, const struct tally *tally,
                         const struct new_sample *sample, int64_t start)
{
    if (!tally->moment || start < tally->moment_start)
        return false;
    if (sample->live)
        return start - tally->moment_start <
               MAX(SHORTEST_SLOT, (start - tallies->first_time) / SLOTS_PER_RUN);
    return sample->state != STATE_NONE && start - tally->moment_end < tally->interval / 2;
}

static int64_t whole(double value)
{
    return llround(fmin(fmax(value, 0), 0x1p56));
}

static void note_cut(struct recording *recording, int64_t process)
{
    if (recording->tallies->cut_is_noted || !names_are_cut(recording))
        return;
    recording->tallies->cut_is_noted = true;
    recording_add_note(recording, process,
                       "the stacks were so varied that, to keep the recording small, some that "
                       "came late keep only their innermost functions, under [truncated]; a "
                       "shorter recording has them whole");
}

uint64_t recording_add_sample(struct recording *recording, const struct new_sample *sample)
{
    size_t index = find_tally(recording, sample);
    struct tallies *tallies = recording->tallies;
    struct tally *tally = &tallies->items[index];
    const double fields[FIELDS] = {sample->count, sample->weight, sample->live ? sample->count : 0,
                                   sample->live ? sample->weight : 0};
    int64_t span = sample->state == STATE_NONE ? 0 : whole(sample->weight);
    int64_t start = sample->time_ns - span;
    if (!tallies->first_time)
        tallies->first_time = start;
    add_to_tally(tallies, index, fields);
    if (joins_latest(tallies, tally, sample, start)) {
        tally->moment_end = MAX(tally->moment_end, sample->time_ns);
        add_to_moment(tallies, tally->moment, tally->moment_end - tally->moment_start, fields);
    } else {
        /* The usual weight is left out, which saves a fifth of the table. */
        bool usual = !sample->live && sample->state == STATE_NONE &&
                     sample->weight == sample->count * (double)tally->interval;
        tally->moment =
            db_run(recording, "INSERT INTO sample_times VALUES (NULL,?,?,?,?,?,?,?)", "iiidddd",
                   tally->row, start, span, sample->count, usual ? NAN : sample->weight,
                   fields[FIELD_LIVE_COUNT], fields[FIELD_LIVE_WEIGHT]);
        tally->moment_start = start;
        tally->moment_end = sample->time_ns;
    }
    note_cut(recording, sample->process);
    return (uint64_t)tally->moment << 32 | (index + 1);
}

void recording_change_live(struct recording *recording, uint64_t sample, double count,
                           double weight)
{
    const double fields[FIELDS] = {0, 0, count, weight};
    add_to_tally(recording->tallies, (uint32_t)sample - 1, fields);
    add_to_moment(recording->tallies, (int64_t)(sample >> 32), 0, fields);
}

void tallies_flush(struct recording *recording)
{
    struct tallies *tallies = recording->tallies;
    if (!tallies)
        return;
    for (size_t i = 0; i < tallies->changed_count; i++) {
        struct tally *tally = &tallies->items[tallies->changed[i]];
        db_run(recording,
               "UPDATE samples SET count = ?, weight = ?, live_count = ?, live_weight = ? "
               "WHERE id = ?",
               "iiiii", whole(tally->fields[0]), whole(tally->fields[1]), whole(tally->fields[2]),
               whole(tally->fields[3]), tally->row);
        tally->changed = false;
    }
    for (size_t i = 0; i < tallies->change_count; i++) {
        const struct change *change = &tallies->changes[i];
        db_run(recording,
               "UPDATE sample_times SET span_ns = max(span_ns, ?), count = count + ?, "
               "weight = weight + ?, live_count = round(live_count + ?, 6), "
               "live_weight = round(live_weight + ?, 3) WHERE id = ?",
               "iddddi", change->span_ns, change->fields[0], change->fields[1], change->fields[2],
               change->fields[3], change->moment);
    }
    tallies->changed_count = tallies->change_count = 0;
    table_free(&tallies->change_index);
}

void tallies_free(struct tallies *tallies)
{
    if (!tallies)
        return;
    table_free(&tallies->index);
    table_free(&tallies->change_index);
    table_free(&tallies->intervals);
    free(tallies->items);
    free(tallies->changed);
    free(tallies->changes);
    free(tallies);
}
