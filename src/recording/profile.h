/* The samples of one kind of recording, in memory. All text is safe to print. */
#ifndef PERCH_RECORDING_PROFILE_H
#define PERCH_RECORDING_PROFILE_H

#include "recording/kinds.h"

enum { DEEPEST_TREE = 4096 };

struct profile_function {
    const char *name, *symbol, *library;
    const char *source, *path; /* of its source file and of its library; "" if not known */
    enum language language;
    bool own; /* the user's code, as against the system's, the interpreter's or a package's */
};

/* A parent comes before its children, and no stack is as deep as DEEPEST_TREE. */
struct profile_frame {
    size_t parent, function; /* the parent is 0 at the root */
    const char *file;        /* "" if not known */
    int64_t line;            /* 0 if not known */
    size_t object;
    uint64_t offset;
    uint32_t depth; /* 1 at the root */
    bool inlined;
};

struct profile_object {
    const char *path, *build_id;
};

struct profile_wait {
    const char *call, *kind, *object, *kernel_stack, *remark; /* "" if not known */
    int64_t holder_pid, holder_tid;                           /* 0 if not known */
    uint64_t address;
    bool timed;
};

/* One stack of one thread in one state. Several rows may add up. */
struct profile_row {
    int64_t id, process, tid;
    const char *thread_name;
    size_t frame, wait;
    enum thread_state state;
    bool holds_gil, unmoved;
    int64_t fields[FIELDS];
};

/* Frames, functions, objects and waits are found by index, and item 0 of each stands for none. */
struct profile {
    const struct kind *kind;
    struct profile_row *rows; /* by process and thread */
    struct profile_frame *frames;
    struct profile_function *functions;
    struct profile_object *objects;
    struct profile_wait *waits;
    size_t row_count, frame_count, function_count, object_count, wait_count;
    struct table frame_index;
    struct table texts; /* owns all the text */
};

void profile_load(struct profile *profile, struct recording *recording, const struct kind *kind);
void profile_free(struct profile *profile);

/* The rows of one process, which lie together. */
const struct profile_row *profile_rows_of(const struct profile *profile, int64_t process,
                                          size_t *count);

/* Rows of a profile_row's id, a time, a span and then the fields, by thread and time. */
sqlite3_stmt *profile_times(const struct profile *profile, struct recording *recording);

/* What a row adds to a metric. */
int64_t profile_value(const struct profile_row *row, const struct metric *metric);
int64_t profile_process_total(const struct profile *profile, int64_t process,
                              const struct metric *metric);

/* The index of the frame with this id in the recording, or 0. */
size_t profile_frame_index(const struct profile *profile, int64_t id);

/* The innermost frame of the user's own code in the stack that ends at `frame`, or 0. */
size_t profile_own_frame(const struct profile *profile, size_t frame);

#endif
