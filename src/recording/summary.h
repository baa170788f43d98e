/* What the reports read from a recording, for its chosen processes. */
#ifndef PERCH_RECORDING_SUMMARY_H
#define PERCH_RECORDING_SUMMARY_H

#include "recording/recording.h"

struct process_row {
    int64_t id, pid, rank; /* the rank may be -1 */
    int64_t start_ns, duration_ns, pause_ns, interval, dropped;
    bool has_timeline, complete;
    char *kind, *engine, *host, *command;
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

/* ---- Traced calls ---- */

enum grouping { BY_FUNCTION, BY_PROCESS, BY_THREAD };

struct bucket {
    double low_ns, high_ns, count;
};

struct call_row {
    int64_t function, process, tid; /* the last two as far as the grouping goes */
    char *name, *library, *thread_name;
    int64_t calls, timed, total_ns, self_ns, max_ns, mean_ns, p50_ns, p99_ns;
    struct bucket *buckets; /* ascending */
    size_t bucket_count;
};

typedef void call_row_handler(void *context, const struct call_row *row);

/* Longest total first. A `limit` of -1 is none. */
void calls_each(struct recording *recording, enum grouping grouping, int64_t limit,
                call_row_handler *handle, void *context);

/* Rows of process, tid, thread name, depth, function name and nanoseconds so far. */
sqlite3_stmt *calls_in_flight(struct recording *recording);

/* How much one function's total differs between ranks, or between processes if none has a rank. */
struct spread {
    const struct process_row *least, *most;
    int64_t least_ns, median_ns, most_ns;
};

/* False unless there are at least two. */
bool calls_spread(struct recording *recording, const struct processes *processes, int64_t function,
                  struct spread *spread);

/* ---- Stacks ---- */

enum metric { COUNT, WEIGHT, LIVE_COUNT, LIVE_WEIGHT, METRICS };

struct function_row {
    char *name, *library;
    int64_t self[METRICS], total[METRICS];
};

/* Node 0 is the root. A parent comes before its children. */
struct node {
    size_t parent, first_child, next_sibling;
    size_t function;
    int64_t self[METRICS], total[METRICS];
};

/* The stacks of one kind of profile, merged by function across lines, threads and processes. */
struct call_tree {
    struct node *nodes;
    size_t node_count;
    struct function_row *functions; /* 0 is the root's */
    size_t function_count;
};

enum { DEEPEST_TREE = 4096 };

/* A `process` of 0 stands for all that are chosen. */
void call_tree_load(struct call_tree *tree, struct recording *recording, const char *kind,
                    int64_t process);
void call_tree_free(struct call_tree *tree);

#endif
