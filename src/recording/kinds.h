/* What each kind of recording measures. A file lists its own kinds, and reports walk that list. */
#ifndef PERCH_RECORDING_KINDS_H
#define PERCH_RECORDING_KINDS_H

#include "recording/recording.h"
#include "recording/terms.h"

/* The column that holds a metric: first those of `samples`, then those of `calls`. */
enum field {
    FIELD_COUNT,
    FIELD_WEIGHT,
    FIELD_LIVE_COUNT,
    FIELD_LIVE_WEIGHT,
    FIELDS,
    FIELD_CALLS = FIELDS,
    FIELD_CALL_TIME,
    ALL_FIELDS
};

enum unit { UNIT_COUNT, UNIT_NANOSECONDS, UNIT_BYTES, UNITS };

extern const char *const unit_words[UNITS];

enum { MOST_METRICS = 8, MOST_KINDS = 16 };

struct metric {
    char name[32]; /* as pprof knows it */
    enum unit unit;
    char title[32];   /* for people */
    char heading[32]; /* CSV's columns are self_HEADING and total_HEADING */
    enum field field;
    enum thread_state state; /* unless it is STATE_NONE, only samples in this state count */
};

struct kind {
    char name[32];
    char view[32];                       /* which tables suit it on the terminal */
    struct metric metrics[MOST_METRICS]; /* of its samples */
    size_t metric_count;
    size_t main;    /* the metric that matters most */
    bool has_calls; /* it times calls */
};

/* One of those that this perch records, or NULL. */
const struct kind *kind_named(const char *name);

/* The first metric over all states that is held in this field, or -1. */
int kind_metric_in(const struct kind *kind, enum field field);

/* Lists a kind in a recording, unless it is there already. */
void kind_save(struct recording *recording, const struct kind *kind);

/* The kinds of a recording's processes. Returns how many there are. */
size_t kinds_load(struct recording *recording, struct kind kinds[MOST_KINDS]);

#endif
