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

struct perf_ring {
    int processor, fd;
    struct perf_event_mmap_page *page; /* the data follows it */
    uint64_t head;                     /* as of perf_rings_look */
    bool brimful;                      /* then even a small record may not have fitted */
    bool owes_count;                   /* it has been full, and has yet to say how much it lost */
};

/* All zeroes is a valid, empty one. */
struct perf_rings {
    pthread_mutex_t lock; /* for joining and leaving */
    size_t users;
    struct perf_ring *items;
    size_t count, size;
    /* What this kernel lets this user have. */
    bool includes_kernel, counts_losses, inherits_by_thread;

    /* The loop's. */
    uint64_t looked_at;
    struct table sources; /* from a pid to its open perf_source */
};

/* The first user makes the rings. Returns an errno, after which it must not leave. */
int perf_rings_join(struct perf_rings *rings, uint64_t period_ns);
void perf_rings_leave(struct perf_rings *rings);

/* A disabled event that samples a thread, and its later threads, into a ring. -1 sets errno. */
int perf_rings_open_event(const struct perf_rings *rings, const struct perf_ring *ring, pid_t tid,
                          uint64_t period_ns);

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

typedef void perf_record_handler(void *context, const struct perf_record *record);

/* Fixes which records the next two see: those made until now. */
void perf_rings_look(struct perf_rings *rings);

/* Shows the records in no order, and leaves them. */
void perf_rings_preview(struct perf_rings *rings, perf_record_handler *handle, void *context);

/* Takes the records in order of time. Returns true if a mapping may have been lost. */
bool perf_rings_read(struct perf_rings *rings, perf_record_handler *handle, void *context);

#endif
