/*
 * Filling a recording. Times are Unix nanoseconds. Text may come straight from a target: it is
 * copied and cleaned here, and NULL stands for "not known". A failure sticks and shows in
 * recording_commit, which also writes all that these calls have kept in memory. One thread at a
 * time may use a recording.
 */
#ifndef PERCH_RECORDING_WRITER_H
#define PERCH_RECORDING_WRITER_H

#include "recording/recording.h"
#include "recording/terms.h"

/* ---- Processes and threads ---- */

struct process_start {
    const char *kind; /* one of those in kinds.c */
    const char *engine, *host, *command;
    const char *program; /* the path of its executable */
    int64_t pid;
    int64_t parent_pid; /* 0 if it is not known */
    int64_t rank;       /* -1 for none */
    int64_t start_ns, pause_ns;
    int64_t interval; /* nanoseconds or bytes between samples; 0 if exact */
    bool has_timeline;
    enum force force;
};

struct process_progress {
    int64_t duration_ns, dropped;
    bool complete;
    enum process_end end; /* if it ended, it did so at start_ns + duration_ns */
    /* These two only ever raise what is recorded, so they may be left at 0. */
    enum force force;
    int64_t pause_ns;
};

/* Returns the `process` that the other calls take. A program after an exec gets a new one. */
int64_t recording_add_process(struct recording *recording, const struct process_start *start);
void recording_update_process(struct recording *recording, int64_t process,
                              const struct process_progress *progress);

void recording_set_engine(struct recording *recording, int64_t process, const char *engine);

/* A later name replaces an earlier one. */
void recording_name_thread(struct recording *recording, int64_t process, int64_t tid,
                           const char *name);
void recording_add_note(struct recording *recording, int64_t process, const char *text);

/* A point of a curve, such as "resident" in "bytes". */
void recording_add_reading(struct recording *recording, int64_t process, const char *name,
                           const char *unit, int64_t time_ns, int64_t value);
void recording_add_heap_size(struct recording *recording, int64_t process, int64_t time_ns,
                             int64_t live_bytes);

/* ---- Stacks ---- */

/* One frame, apart from its callers. */
struct code_place {
    const char *symbol;  /* it is demangled here */
    const char *library; /* the short name that reports show; for Python, the file's base name */
    enum language language;
    const char *file; /* the source's whole path */
    int64_t line;
    bool inlined;
    const char *path;     /* of the program or library, as the target sees it */
    const char *build_id; /* in hexadecimal */
    uint64_t offset;      /* the address within that file, as addr2line takes it */
};

/* Never 0. Equal places get the same number, whichever process they are in. */
uint32_t recording_place(struct recording *recording, const struct code_place *place);

/*
 * The frame that stands for a whole stack, given innermost first. It costs one look-up in memory
 * for each place. A stack that is `truncated` gets the root "[truncated]"; an empty one is
 * "[unknown]". The result holds for all processes, and may be kept.
 */
int64_t recording_stack(struct recording *recording, const uint32_t *places, size_t count,
                        bool truncated);

/* What a thread waits for. */
struct wait_reason {
    const char *call;   /* "futex", "read" */
    const char *kind;   /* "mutex", "file lock", "join", "socket", "file", "timer", "GIL", ... */
    const char *object; /* a path, a peer, or a lock's address */
    int64_t holder_pid, holder_tid; /* 0 if not known */
    const char *kernel_stack;       /* innermost first, with ';' between */
    uint64_t address;               /* of the lock or the futex, or 0 */
    bool timed;                     /* the wait has a time-out */
    const char *remark;             /* why the answer is only partial */
};

/* Never 0. Equal reasons get the same number. */
int64_t recording_wait(struct recording *recording, const struct wait_reason *reason);

struct new_sample {
    int64_t process, tid, frame;
    int64_t time_ns;
    double count;            /* periods, or blocks */
    double weight;           /* nanoseconds, or bytes */
    bool live;               /* it also counts as live, until recording_change_live takes it back */
    enum thread_state state; /* with one, the sample stands for the `weight` ns before its time */
    int64_t wait;            /* from recording_wait, or 0 */
    bool holds_gil;
    bool unmoved; /* the thread has not run at all since its previous sample */
};

/*
 * Adds to the totals of its stack, and keeps its time. Memory does not grow with the number of
 * samples. A thread that keeps waiting in one place adds no rows, and allocations from one stack
 * share a row for a tenth of a second or more. The result, never 0, is for recording_change_live.
 */
uint64_t recording_add_sample(struct recording *recording, const struct new_sample *sample);

/* Negative amounts for a free. They are booked to the time of the allocation. */
void recording_change_live(struct recording *recording, uint64_t sample, double count,
                           double weight);

/* ---- Traced calls ---- */

struct latency_bucket {
    int64_t low_ns, high_ns, count;
};

struct call_totals {
    int64_t process, tid, function;
    int64_t calls, timed;
    int64_t total_ns; /* of the outermost calls of a recursion */
    int64_t timed_ns; /* of all the timed calls, for the mean */
    int64_t self_ns, max_ns;
    const struct latency_bucket *buckets; /* those with the same low_ns are added up */
    size_t bucket_count;
};

/* Replaces the `row` that an earlier call returned, or adds one if that is 0. */
int64_t recording_set_calls(struct recording *recording, int64_t row,
                            const struct call_totals *totals);

/* Several rows may add up. Calls that none of them covers are shown as from other places. */
struct site_totals {
    int64_t process, tid, function;
    int64_t frame; /* the calling line, below the functions that it was inlined into */
    int64_t calls, timed, total_ns, max_ns;
};

/* `row` is as for recording_set_calls. */
int64_t recording_set_call_site(struct recording *recording, int64_t row,
                                const struct site_totals *totals);

/* For a call still in flight, `frame` is the thread's stack at the end, and not the caller's. */
struct slow_call {
    int64_t process, tid, function, frame;
    int64_t start_ns, duration_ns;
    bool returned;
};

void recording_add_slow_call(struct recording *recording, const struct slow_call *call);

struct call_event {
    int64_t function, start_ns, duration_ns;
};

void recording_add_events(struct recording *recording, int64_t process, int64_t tid,
                          const struct call_event *events, size_t count);

void recording_clear_in_flight(struct recording *recording, int64_t process);
void recording_add_in_flight(struct recording *recording, int64_t process, int64_t tid,
                             int64_t depth, int64_t function, int64_t start_ns);

#endif
