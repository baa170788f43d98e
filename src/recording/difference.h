/* What changed between two recordings, by function. */
#ifndef PERCH_RECORDING_DIFFERENCE_H
#define PERCH_RECORDING_DIFFERENCE_H

#include "recording/kinds.h"

enum side { BEFORE, AFTER, SIDES };

struct change {
    char *name;
    char *where; /* the user's file and line, or else the library */
    double values[SIDES];
    double grains[SIDES];    /* how much of the value one sample stands for; 0 if it is exact */
    double selves[SIDES];    /* the part of the value that is not in callees */
    double rates[SIDES];     /* of traced calls, a second */
    double means[SIDES];     /* of their durations */
    double variances[SIDES]; /* of those means */
    double size;             /* by which changes are ordered */
    bool is_real;            /* it is more than noise, and large enough to matter */
};

/* One metric of one kind. */
struct comparison {
    struct kind kind;
    struct metric metric;
    bool per_second;
    bool with_callees; /* the values are the totals of the user's own functions */
    bool of_calls;
    double seconds[SIDES], totals[SIDES];
    struct change *changes; /* the real ones first, and the largest of each first */
    size_t count, real_count;
    struct table index;
};

struct difference {
    struct comparison *items; /* those of one kind lie together */
    size_t count;
};

/* Compares the kinds that both have; it is an error if there is none. Free it also after that. */
MUST_CHECK perch_error *difference_find(struct difference *difference, struct recording *before,
                                        struct recording *after);
void difference_free(struct difference *difference);

/*
 * What a function is called in any build. The compiler numbers its clones, and code without a name
 * goes by its address. The library is no part of it, since a new build often has a new file name.
 * The caller frees it.
 */
char *lasting_name(const char *name, bool native);

/* ---- noise.c ---- */

/* Sets each change's `size` and `is_real`, and sorts them. */
void comparison_judge(struct comparison *comparison);

#endif
