/* Some rows of a profile, merged by function across lines, threads and processes. */
#ifndef PERCH_RECORDING_CALL_TREE_H
#define PERCH_RECORDING_CALL_TREE_H

#include "recording/profile.h"

/* Values are in the order of the kind's metrics. */
struct function_row {
    const char *name, *library;
    const struct profile_function *function; /* NULL for a state */
    size_t frame; /* one with its hottest line, or else with a line that it calls from */
    int64_t self[MOST_METRICS], total[MOST_METRICS];
};

/* Node 0 is the root. A parent comes before its children. */
struct node {
    size_t parent, first_child, next_sibling;
    size_t function;
    size_t frame; /* one of those that were merged into it */
    int64_t self[MOST_METRICS], total[MOST_METRICS];
};

struct call_tree {
    const struct profile *profile;
    struct node *nodes;
    size_t node_count;
    struct function_row *functions; /* 0 is the root's */
    size_t function_count;
    size_t *leaves; /* the node of each row that it was built from */
};

enum tree_options {
    TREE_PLAIN = 0,
    TREE_STATES = 1,       /* a thread that is not running gets a leaf such as "[waiting: read]" */
    TREE_PYTHON_LINES = 2, /* each line of a Python function has a node of its own */
};

void call_tree_build(struct call_tree *tree, const struct profile *profile,
                     const struct profile_row *rows, size_t count, enum tree_options options);
void call_tree_free(struct call_tree *tree);

/* Such as "[waiting: read /data/run.cfg]"; "" for a thread that runs. */
enum { STATE_LABEL_SIZE = 200 };
const char *state_label(const struct profile *profile, const struct profile_row *row,
                        char label[STATE_LABEL_SIZE]);

#endif
