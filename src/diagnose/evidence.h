/* A recording, summed up by thread, as all the rules read it. Times are in seconds. */
#ifndef PERCH_DIAGNOSE_EVIDENCE_H
#define PERCH_DIAGNOSE_EVIDENCE_H

#include "diagnose/activity.h"

struct span {
    const struct profile_row *row;
    double start, end;
};

struct thread_facts {
    const struct process_row *process;
    const struct profile_row *rows, *top; /* `top` is its heaviest row */
    size_t row_count;
    struct span *spans; /* in order of their starts */
    size_t span_count;
    double time, spent[ACTIVITIES];
    double on_processor; /* spinning included */
    double at_top;       /* the time in the place of `top`, in any state */
    bool is_main;
};

struct evidence {
    struct recording *recording;
    const struct processes *processes;
    struct profile profile;
    struct holders holders;
    struct place *places;
    enum activity *activities; /* of each row */
    struct thread_facts *threads;
    size_t thread_count;
    const struct thread_facts **ranks; /* of each rank, the thread that takes part in the job */
    size_t rank_count;
    struct table thread_index, process_index;
    double window;
};

/* It must not move afterwards. */
void evidence_load(struct evidence *evidence, struct recording *recording,
                   const struct processes *processes, const struct kind *kind);
void evidence_free(struct evidence *evidence);

/* NULL if it was not seen. */
const struct thread_facts *evidence_thread(const struct evidence *evidence, int64_t process,
                                           int64_t tid);

static inline double row_time(const struct profile_row *row)
{
    return (double)row->fields[FIELD_WEIGHT] / 1e9;
}

static inline enum activity row_activity(const struct evidence *evidence,
                                         const struct profile_row *row)
{
    return evidence->activities[row - evidence->profile.rows];
}

static inline const struct profile_wait *row_wait(const struct evidence *evidence,
                                                  const struct profile_row *row)
{
    return &evidence->profile.waits[row->wait];
}

static inline double thread_share(const struct thread_facts *thread, enum activity activity)
{
    return thread->spent[activity] / thread->time;
}

/* How many frames of a stack are the user's own. */
size_t own_depth(const struct evidence *evidence, size_t frame);

/* It was there for the whole window, and never left one place. */
bool thread_stands(const struct evidence *evidence, const struct thread_facts *thread);

/* Nor did it run at all. */
bool thread_is_motionless(const struct evidence *evidence, const struct thread_facts *thread);

/* Among ranks, the processes that have none are their launcher's. */
bool thread_is_bystander(const struct evidence *evidence, const struct thread_facts *thread);

/* The process at the other end of a pipe or socket, if it was recorded too. */
const struct process_row *evidence_peer(const struct evidence *evidence,
                                        const struct profile_row *row);

/* Whether the row is a forked worker's wait for orders from its parent. */
bool awaits_orders(const struct evidence *evidence, const struct profile_row *row);

/* The last value of a reading of a process, less its first if `change`; 0 if there is none. */
double evidence_reading(const struct evidence *evidence, const struct process_row *process,
                        const char *name, bool change);

#endif
