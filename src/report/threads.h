/* The words in which the views of `stacks` and `wall` speak of threads, places and waits. */
#ifndef PERCH_REPORT_THREADS_H
#define PERCH_REPORT_THREADS_H

#include "recording/places.h"
#include "report/report.h"

/* A profile of threads' states, with all that is worked out from it. It must not move. */
struct thread_view {
    struct report *report;
    FILE *file;
    struct profile profile;
    struct holders holders;
    struct place *places;
};

void thread_view_begin(struct thread_view *view, struct report *report, const struct kind *kind);
void thread_view_end(struct thread_view *view);

const struct profile_function *view_function(const struct thread_view *view, size_t frame);
const struct process_row *view_process(const struct thread_view *view,
                                       const struct profile_row *row);

/* Sorted, without repeats. The caller frees `items`. */
struct id_list {
    int64_t *items;
    size_t count;
};

enum member_number { MEMBER_RANK, MEMBER_PID, MEMBER_TID };

/* Members that have no rank are left out of the ranks. */
struct id_list ids_of(const struct thread_view *view, const struct profile_row *const *members,
                      size_t count, enum member_number which);

/* Such as "ranks 0-1,3-511", "thread 41 (io)" or "8 threads (worker) of pid 40". */
void print_members(const struct thread_view *view, const struct profile_row *const *members,
                   size_t count);

/* Such as "pthread_mutex_lock, from transfer (bank.c:12)". */
void print_place(const struct thread_view *view, size_t frame);

/* Such as "futex: mutex 0x4040, held by thread 41 (io)". */
void print_wait(const struct thread_view *view, const struct profile_row *row);

/* Equal for rows whose waits read the same. */
uint64_t wait_key(const struct thread_view *view, const struct profile_row *row);

void print_deadlocks(const struct thread_view *view);

/* A hash of a thread's name without its digits, which tell the members of a pool apart. */
uint64_t pool_name_key(const char *name);

#endif
