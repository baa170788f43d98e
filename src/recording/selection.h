/* A part of a recording. Reports draw whole recordings, so a part is first copied to one. */
#ifndef PERCH_RECORDING_SELECTION_H
#define PERCH_RECORDING_SELECTION_H

#include "recording/recording.h"

/* Both ends count. */
struct number_range {
    int64_t first, last;
};

/* An empty list takes in every number. */
struct numbers {
    struct number_range *items;
    size_t count;
};

/* A sample must meet every condition. A zeroed selection takes in everything. */
struct selection {
    int64_t from_ns, to_ns; /* Unix times, or 0 for no bound; `to_ns` itself is left out */
    struct numbers pids, ranks;
    struct numbers processes;   /* ids of rows */
    const char *const *threads; /* each an id, a name, or a glob over names */
    size_t thread_count;
    bool without_events; /* single calls and samples are many, and most reports need only totals */
};

void numbers_add(struct numbers *numbers, int64_t first, int64_t last);

bool selection_has_times(const struct selection *selection);
bool selection_is_everything(const struct selection *selection);

/* Whether it takes in a process, leaving times and threads aside. `rank` is -1 for none. */
bool selection_has_process(const struct selection *selection, int64_t id, int64_t pid,
                           int64_t rank);
bool selection_has_thread(const struct selection *selection, int64_t tid, const char *name);

/*
 * Makes `part` a temporary recording of the selected part. It is an error if that is empty, or if
 * times are asked of a recording that has none. Close `part` also after an error.
 */
MUST_CHECK perch_error *recording_select(struct recording *part, struct recording *whole,
                                         const struct selection *selection);

#endif
