/*
 * perf's buffers: one ring for each processor, which all the processes of a run share. A processor
 * makes only so many samples a second, whoever runs on it. So any number of processes fit into the
 * locked memory that an ordinary user may have.
 */
#ifndef PERCH_COLLECT_PERF_RINGS_H
#define PERCH_COLLECT_PERF_RINGS_H

#include "base/table.h"
#include "base/wait.h"

#include <linux/perf_event.h>

enum { PERF_STACK_BYTES = 40 * KIB };

/* As a period: the events tell only of forks, execs and exits. */
enum { NO_SAMPLES };

struct lineage;

struct perf_ring {
    int processor, fd;
    struct perf_event_mmap_page *page; /* the data follows it */
    uint64_t head;                     /* as of perf_rings_look */
    bool brimful;                      /* then even a small record may not have fitted */
    bool owes_count;                   /* it has been full, and has yet to say how much it lost */
};

/* All zeroes is a valid, empty one. */
struct perf_rings {
    bool follows;         /* child processes inherit the events; set before the first joins */
    pthread_mutex_t lock; /* for joining and leaving */
    size_t users;
    struct perf_ring *items;
    size_t count, size;
    /* What this kernel lets this user have. */
    bool includes_kernel, counts_losses, inherits_by_thread;

    /* The loop's. */
    uint64_t looked_at;
    struct table sources;    /* from a pid to its open perf_source */
    struct lineage *lineage; /* NULL if a new program is to get no row by itself */
};

/* The first user makes the rings. Returns an errno, after which it must not leave. */
int perf_rings_join(struct perf_rings *rings, uint64_t period_ns);
void perf_rings_leave(struct perf_rings *rings);

/*
 * Appends a disabled event for each thread of the process and each ring. Later threads inherit
 * them. Returns an errno.
 */
int perf_rings_open_events(const struct perf_rings *rings, pid_t pid, uint64_t period_ns,
                           int **events, size_t *count);

/* Whose record it is, and when it was made. A sample starts with this, and other records end so. */
struct perf_origin {
    uint32_t pid, tid;
    uint64_t time;
};

struct perf_record {
    const struct perf_event_header *header;
    struct perf_origin origin;
    bool after_gap; /* a mapping may have been lost before it */
};

/* PERF_RECORD_FORK and PERF_RECORD_EXIT, which threads have too. */
struct perf_task_record {
    struct perf_event_header header;
    uint32_t pid, parent, tid, parent_tid;
};

struct perf_mapping_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t start, length, offset;
    uint32_t major, minor;
    uint64_t inode, inode_generation;
    uint32_t protection, flags;
    char path[];
};

struct perf_lost_record {
    struct perf_event_header header;
    uint64_t id, count;
};

struct perf_name_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    char name[];
};

static inline bool perf_record_is_birth(const struct perf_record *record)
{
    const struct perf_task_record *task = (const void *)record->header;
    return record->header->type == PERF_RECORD_FORK && task->pid && task->pid != task->parent;
}

static inline bool perf_record_is_exec(const struct perf_record *record)
{
    return record->header->type == PERF_RECORD_COMM &&
           record->header->misc & PERF_RECORD_MISC_COMM_EXEC;
}

typedef void perf_record_handler(void *context, const struct perf_record *record);

/* Fixes which records the next two see: those made until now. */
void perf_rings_look(struct perf_rings *rings);

/* Shows the records in no order, and leaves them. */
void perf_rings_preview(struct perf_rings *rings, perf_record_handler *handle, void *context);

/* Takes the records in order of time. Returns true if a mapping may have been lost. */
bool perf_rings_read(struct perf_rings *rings, perf_record_handler *handle, void *context);

#endif
