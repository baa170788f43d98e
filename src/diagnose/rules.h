/* The rules, one file each, and what they write their findings with. */
#ifndef PERCH_DIAGNOSE_RULES_H
#define PERCH_DIAGNOSE_RULES_H

#include "diagnose/diagnose.h"
#include "diagnose/evidence.h"

#include <stdio.h>

typedef void rule(const struct evidence *evidence, struct findings *findings);

rule find_deadlocks, find_stuck_ranks, find_stuck_threads, find_stragglers, find_growth,
    find_lock_queues, find_gil_queue, find_starvation, find_long_waits, find_hot_function;

/* A finding's weight is one of these, plus at most 1 for its size. A cause outranks its effects. */
enum {
    WEIGHT_OF_TIME = 0,
    WEIGHT_OF_QUEUE = 1,
    WEIGHT_OF_GROWTH = 2,
    WEIGHT_OF_STRAGGLER = 3,
    WEIGHT_OF_STANDSTILL = 4,
    WEIGHT_OF_DEADLOCK = 6,
};

/* The stack is the one that ends at `frame`, which may be 0. Valid until the next is added. */
struct finding *finding_add(struct findings *findings, const char *kind, double weight,
                            const struct profile *profile, size_t frame);
void finding_involve(struct finding *finding, const struct process_row *process);

/* Involves the thread's process, and selects that thread, or its rank or process if it leads one.
 */
void finding_select(struct finding *finding, const struct evidence *evidence,
                    const struct thread_facts *thread);

/* Adds the row's thread to the selection. The page shows the one that was added last. */
void finding_select_thread(struct finding *finding, const struct profile_row *row);

/* Offers a closer look at the process, such as "stacks", unless it has ended. */
void finding_offer(struct finding *finding, const char *command, const struct process_row *process);

/* Appends to a finding's summary or evidence. */
PRINTF_LIKE(2) void say_more(char **text, const char *format, ...);

struct wording {
    char text[512];
};

/* Such as "reread_config (io.c:88)": the user's own frame, or else the innermost. */
struct wording word_place(const struct profile *profile, size_t frame);

/* The function that the user's own code has called, such as "MPI_Allreduce". */
struct wording word_callee(const struct evidence *evidence, const struct profile_row *row);

/* Such as "Rank 2" or "Process 40 (nginx)". */
struct wording word_process(const struct process_row *process, bool capital);

/* The same for a main thread, and for another such as "Thread 41 (io) of process 40". */
struct wording word_thread(const struct thread_facts *thread, bool capital);

/* Such as "computing" or "waiting in read on /data/run.cfg". */
struct wording word_doing(const struct evidence *evidence, const struct profile_row *row);

/* ---- Adding time up by the user's own function ---- */

enum { TALLY_LEVELS = 3 };

struct tally_item {
    const struct profile_row *row; /* the one that added most */
    double amount, most;
    uint64_t keys[TALLY_LEVELS]; /* its function, its line, and what it does there */
};

struct tally {
    const struct profile *profile;
    struct table index;
    struct tally_item *items;
    size_t count;
    double total;
};

/* A row without a stack adds only to the total. An amount below 0 only takes from its function. */
void tally_add(struct tally *tally, const struct profile_row *row, double amount);

/*
 * Frees the tally, and gives the amount of the heaviest function, with a row for what that mostly
 * does on its heaviest line. The row is NULL if no function has more than 0.
 */
struct tally_item tally_finish(struct tally *tally);

#endif
