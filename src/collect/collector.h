/*
 * One process in a recording. Each kind of source extends the struct, in a file of its own.
 *
 * Two threads share the work, so that taking never waits for naming or SQL. The run loop's thread
 * takes samples and unwinds them. The writer's thread alone names frames and uses the recording.
 */
#ifndef PERCH_COLLECT_COLLECTOR_H
#define PERCH_COLLECT_COLLECTOR_H

#include "attach/attachment.h"
#include "collect/family.h"
#include "collect/python.h"
#include "collect/run.h"
#include "collect/sample.h"
#include "recording/writer.h"

#include <limits.h>
#include <stdio.h>

#define DRAIN_INTERVAL (20 * MILLISECOND)

struct collector;
struct collector_setup;

/* All but `start` may be NULL. */
struct collector_kind {
    const char *name;
    size_t size;  /* of its extension of struct collector */
    bool unwinds; /* it needs `space`, which is read before the window opens */

    /* On a thread of its own. It must leave the source closed: taking nothing yet. */
    perch_error *(*start)(struct collector *collector);
    perch_error *(*stop)(
        struct collector *collector); /* before the detach, even of a failed start */

    /* On the loop's thread. Data counts only from `open` to `close`. */
    struct collector *(*find_predecessor)(struct collector *collector); /* `open` retires it */
    void (*open)(struct collector *collector);
    void (*close)(struct collector *collector);
    /*
     * Empties the source's buffers, or takes a look. Returns the time until it wants the next call;
     * 0 if it is behind. After the detach it is called again, until it returns more than 0.
     */
    uint64_t (*take)(struct collector *collector);
    void (*finish)(struct collector *collector); /* after the last take: notes, and `dropped` */

    /* On the writer's thread, for a kind whose data needs no unwinding. */
    bool (*copy)(struct collector *collector);            /* often; true if it is behind */
    void (*save)(struct collector *collector, bool last); /* before each commit */
    perch_error *(*verdict)(struct collector *collector); /* judges the finished run */

    /* On either thread, when the other has let go. Also after a failed start. */
    void (*release)(struct collector *collector);

    /* For the whole run, on the loop's thread. Without `consider`, each program starts at once. */
    enum response (*consider)(const struct collector_setup *setup, const struct relative *relative);
    /* Sets up a forked child, whose `origin` and `stream` are set, in place of `start`. */
    void (*adopt)(struct collector *child);
    /* These three serve the processes that the kind has found by itself, which are no members. */
    uint64_t (*take_offspring)(const struct collector_setup *setup);
    void (*close_offspring)(const struct collector_setup *setup);
    void (*retire_offspring)(const struct collector_setup *setup); /* after the last member */
};

/* What all the processes of a run share. */
struct collector_setup {
    const struct collector_kind *kind;
    void *settings; /* the kind's own */
    perch_error *(*find_tool)(const char *name, char path[PATH_MAX]);
    struct writer *writer; /* NULL if nothing is recorded */
    struct known_code *code;
    struct family *family;
    struct nurseries *nurseries; /* NULL unless forked children are to go on with the tool */
    bool no_python;
};

struct known_threads {
    struct table ids;
    uint64_t listed_at;
};

struct collector {
    const struct collector_setup *setup;
    const struct collector_kind *kind;
    pid_t pid, parent;
    uint64_t start_time; /* tells the process from a successor with its pid */
    long rank;
    bool is_late, is_covered;            /* as its member is */
    bool is_forked;                      /* it was still running its parent's program */
    const struct collector *predecessor; /* one whose row it takes over */
    struct process image;                /* tells of an exec where there is no attachment */
    char command[512], *program;
    struct perch_attach_options options;
    struct borrow *held;          /* the main thread of a command that has not begun */
    perch_attachment *attachment; /* NULL if nothing runs in the target */

    void *stream; /* the tool's */

    /* See nursery.h. A kind that can adopt sets `slot_size` before it attaches. */
    size_t slot_size, nursery_size;
    struct nursery_head *nursery;
    struct collector *origin; /* for a child in a nursery: the process that has the attachment */
    _Atomic unsigned holders; /* each takes one more call of collector_free */

    /* The kind's `start` sets these. */
    const char *engine;
    uint64_t interval;
    bool has_timeline;

    /* Both threads read these. The kind keeps the first three up to date. */
    _Atomic uint64_t dropped, pause_ns;
    _Atomic(enum force) force;
    _Atomic uint64_t opened_at, closed_at; /* the window, as now_ns gives it; 0 until then */
    _Atomic(enum process_end) end;

    struct address_space *space;     /* the loop's */
    struct known_threads threads[2]; /* the loop's and the writer's */
    uint64_t unix_offset;            /* from now_ns to Unix time */
    struct collector_python python;

    /* The writer's. */
    struct recording *recording;
    int64_t process; /* its row */
};

/* ---- Steps of the run loop. A member's state is its collector. ---- */

MUST_CHECK perch_error *collector_start(const struct collector_setup *setup, struct member *member,
                                        const struct perch_attach_options *options,
                                        struct borrow *held);
void collector_prepare(struct run *run, struct member *member);
void collector_open(struct run *run, struct member *member);
uint64_t collector_take(struct run *run, struct member *member);
MUST_CHECK perch_error *collector_poll(struct run *run, struct member *member);
void collector_close(struct run *run, struct member *member);
MUST_CHECK perch_error *collector_stop(struct run *run, struct member *member);

/* Takes the last samples, and hands the collector to the writer, which frees it. */
void collector_retire(struct member *member);
void collector_free(struct collector *collector);

/* ---- For the kinds ---- */

/* These four serve a process that the kind has found by itself, and which may have gone. */
struct collector *collector_new(const struct collector_setup *setup,
                                const struct collector_kind *kind, pid_t pid);
void collector_copy_parent(struct collector *collector, const struct collector *parent);
void collector_describe(struct collector *collector); /* from /proc, as far as that tells */
void collector_open_at(struct collector *collector, uint64_t time);

/* The `consider` of a kind that loads a tool. */
enum response collector_await_settling(const struct collector_setup *setup,
                                       const struct relative *relative);

/* Attaches a bundled tool, such as "heap". */
MUST_CHECK perch_error *collector_attach(struct collector *collector, const char *tool,
                                         size_t stream_size, const char *const *tool_options);

/* For reading its memory. */
const struct process *collector_process(const struct collector *collector);

/* The option that lets a sampling tool make a system call from the program's own threads. */
const char *collector_filter_option(const struct collector *collector);

/*
 * Records a thread's name, and returns its id as we see it. `inner` ids are the target's own.
 * It works on either thread.
 */
pid_t collector_thread(struct collector *collector, pid_t tid, bool inner);

/* Whether a thread that collector_thread has returned is one that perch started. */
bool collector_is_agent(struct collector *collector, pid_t tid);

/* On either thread, once the collector is open. A later name replaces an earlier one. */
void collector_name_thread(struct collector *collector, pid_t tid, const char *name);

/* Renames each thread that has been met, if `name_of` has a new name for its inner id. */
void collector_rename_threads(struct collector *collector,
                              const char *(*name_of)(void *context, pid_t inner_tid),
                              void *context);
PRINTF_LIKE(2) void collector_note(struct collector *collector, const char *format, ...);

/* Has the writer's thread call `job` with a copy of the bytes, after all that was posted before. */
typedef void writer_job(struct collector *collector, const void *bytes, size_t size);
void collector_post(struct collector *collector, writer_job *job, const void *bytes, size_t size);

/* From a time of now_ns to the recording's. */
int64_t collector_unix_time(const struct collector *collector, uint64_t monotonic);

const char *host_name(void);

#endif
