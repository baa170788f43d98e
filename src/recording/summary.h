/* Processes, notes and traced calls, as every report reads them. */
#ifndef PERCH_RECORDING_SUMMARY_H
#define PERCH_RECORDING_SUMMARY_H

#include "recording/kinds.h"

struct process_row {
    int64_t id, pid, rank; /* the rank may be -1 */
    int64_t start_ns, duration_ns, pause_ns, interval, dropped;
    int64_t parent_pid; /* 0 if not known */
    enum force force;
    enum process_end end;
    bool has_timeline, has_sample_times, complete, kind_has_calls;
    char *kind, *engine, *host, *command, *program;
    char label[128]; /* such as "rank 3 (node7, pid 1234)" */
};

struct processes {
    struct process_row *items; /* by rank, host and pid */
    size_t count;
    struct table index;
};

void processes_load(struct processes *processes, struct recording *recording);
void processes_free(struct processes *processes);
const struct process_row *processes_find(const struct processes *processes, int64_t id);
size_t processes_of_kind(const struct processes *processes, const char *kind);

/* The earliest start of a process, and the latest end. */
int64_t recording_start(struct recording *recording);
int64_t recording_end(struct recording *recording);

/* `process` is NULL where the note is about the only one, or about several. */
typedef void note_handler(void *context, const struct process_row *process, const char *text);

/* All that a reader should know about what is missing. Equal notes come once. */
void notes_each(struct recording *recording, const struct processes *processes,
                note_handler *handle, void *context);

/* ---- Traced calls ---- */

enum grouping { BY_FUNCTION, BY_PROCESS, BY_THREAD };

struct bucket {
    double low_ns, high_ns, count;
};

struct call_row {
    int64_t function, process, tid; /* the last two as far as the grouping goes */
    char *name, *library, *thread_name;
    int64_t calls, timed, total_ns, self_ns, max_ns, timed_ns, mean_ns, p50_ns, p99_ns;
    struct bucket *buckets; /* ascending */
    size_t bucket_count;
};

typedef void call_row_handler(void *context, const struct call_row *row);

/* Longest total first. A `limit` of -1 is none. */
void calls_each(struct recording *recording, enum grouping grouping, int64_t limit,
                call_row_handler *handle, void *context);
void calls_each_in_order(struct recording *recording, enum grouping grouping, enum row_order order,
                         int64_t limit, call_row_handler *handle, void *context);

/*
 * Rows of function name, frame, calls, timed calls, total and longest; longest total first. The
 * frame and the longest are NULL for what is left of a function's calls after its known sites.
 */
sqlite3_stmt *calls_by_site(struct recording *recording);

/* Rows of process, tid, thread name, function, frame, calls, timed calls, total and longest. */
sqlite3_stmt *calls_by_thread_and_site(struct recording *recording);

/* The timeline: rows of process, tid, function, start and duration. A caller precedes its callees.
 */
sqlite3_stmt *calls_in_order(struct recording *recording);

/* Rows of process, tid, thread name, function name, frame, start, duration and the rows' count. */
sqlite3_stmt *calls_slow(struct recording *recording, bool returned);

/* Whether there are slow calls, or else, unless `only_slow`, call sites. */
bool calls_have_stacks(struct recording *recording, bool only_slow);

/*
 * Rows of process, tid, thread name, depth, function name, nanoseconds so far, start, and for a
 * thread's innermost call the frame of its stack, if that is known.
 */
sqlite3_stmt *calls_in_flight(struct recording *recording);

/* How much one function's total differs between ranks, or between processes if none has a rank. */
struct spread {
    const struct process_row *least, *most;
    int64_t least_ns, median_ns, most_ns;
    int64_t others_median_ns; /* of all but the least */
};

/* False unless there are at least two. */
bool calls_spread(struct recording *recording, const struct processes *processes, int64_t function,
                  struct spread *spread);

/* Whether the others wait in this function for the process that spends least in it. */
bool spread_shows_straggler(const struct spread *spread, const char *function);

/* Rows of process, calls and the time in them, by rank. */
sqlite3_stmt *calls_by_process(struct recording *recording);

/* Whether some process made calls on several threads. */
bool calls_have_threads(struct recording *recording);

#endif
