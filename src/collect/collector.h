/* Gathers one process's data into a recording. trace, cpu and heap each extend it. */
#ifndef PERCH_COLLECT_COLLECTOR_H
#define PERCH_COLLECT_COLLECTOR_H

#include "attach/attachment.h"
#include "recording/recording.h"

#include <stdio.h>

struct collector_settings {
    const char *tool; /* the path of the bundled one */
    struct perch_attach_options options;
    struct borrow *held;
    /* trace */
    const char *const *patterns;
    bool list, timeline, allow_unmatched;
    /* cpu */
    uint64_t frequency;
    const char *engine; /* NULL for the best */
    /* heap; 0 records every allocation */
    uint64_t interval;
};

struct collector;

struct collector_kind {
    const char *name;
    size_t size; /* of its extension of struct collector */
    /* Runs beside those of other processes, so it must not touch the recording. */
    perch_error *(*start)(struct collector *collector);
    /* Empties the target's buffers. Returns true if it should be called again at once. */
    bool (*drain)(struct collector *collector);
    /* Writes the totals so far. */
    void (*save)(struct collector *collector, bool last);
    /* These may be NULL. `stop` is like `start`; `verdict` judges the finished run. */
    void (*stop)(struct collector *collector);
    perch_error *(*verdict)(struct collector *collector);
    void (*release)(struct collector *collector);
};

extern const struct collector_kind trace_kind, cpu_kind, heap_kind;

struct collector {
    const struct collector_kind *kind;
    struct collector_settings settings;
    pid_t pid;
    uint64_t start_time; /* tells the process from a successor with its pid */
    long rank;
    char command[512];
    const char *engine;
    uint64_t interval, dropped;
    perch_attachment *attachment; /* NULL if nothing runs in the target */
    uint64_t started_at, started_unix, stopped_at;

    struct recording *recording;
    int64_t process; /* its row */
    struct table threads;
    uint64_t threads_listed_at;
};

/* Even after an error, `*result` must be stopped and released. */
MUST_CHECK perch_error *collector_start(const struct collector_kind *kind, pid_t pid,
                                        const struct collector_settings *settings,
                                        struct collector **result);
void collector_begin(struct collector *collector, struct recording *recording);
MUST_CHECK perch_error *collector_poll(struct collector *collector);
MUST_CHECK perch_error *collector_stop(struct collector *collector);
void collector_save(struct collector *collector, bool last);

/* Frees all but the struct itself. */
void collector_release(struct collector *collector);

/* ---- For the kinds ---- */

MUST_CHECK perch_error *collector_attach(struct collector *collector, size_t stream_size,
                                         const char *const *tool_options);

/* The option that lets a sampling tool make a system call from the program's own threads. */
const char *collector_filter_option(const struct collector *collector);

/* Records a thread's name, and returns its id as we see it. `inner` ids are the target's own. */
pid_t collector_thread(struct collector *collector, pid_t tid, bool inner);

PRINTF_LIKE(2) void collector_note(struct collector *collector, const char *format, ...);

uint64_t collector_unix_time(const struct collector *collector, uint64_t monotonic);

const char *host_name(void);

/* For `perch trace --list`. */
void trace_print_catalog(struct collector *collector, FILE *file);

#endif
