/* Threads that queue for one lock, and what its holder does meanwhile. */
#include "diagnose/rules.h"

/* The waits must add up to this share of the window, and of the time of the threads that wait. */
#define OF_THE_WINDOW 0.3
#define OF_THEIR_TIME 0.2

struct queue {
    uint64_t key;
    const struct profile_row *row;
    const struct thread_facts **threads;
    size_t count;
    double waited, their_time;
};

/* Processes that wait in the same place are taken together, as they mostly share the lock or fault.
 */
static uint64_t lock_key(const struct evidence *evidence, const struct profile_row *row)
{
    const struct profile_wait *wait = row_wait(evidence, row);
    if (row_activity(evidence, row) != ACTIVITY_LOCK)
        return 0;
    if (strcmp(wait->kind, "file lock") == 0)
        return table_key((uintptr_t)wait->object, 0);
    return table_key(wait->address ? wait->address : evidence->places[row->frame].loose, 1);
}

/* Adds what `holder` did during a wait. */
static void add_overlap(const struct evidence *evidence, struct tally *tally,
                        const struct thread_facts *holder, const struct span *wait, uint64_t key)
{
    size_t first = 0;
    for (size_t end = holder->span_count; first < end;) {
        size_t middle = (first + end) / 2;
        if (holder->spans[middle].start < wait->start)
            first = middle + 1;
        else
            end = middle;
    }
    /* Running and ready time are booked side by side, so two earlier spans may reach into it. */
    for (size_t i = first - MIN(first, 2);
         i < holder->span_count && holder->spans[i].start < wait->end; i++) {
        const struct span *span = &holder->spans[i];
        double overlap = MIN(span->end, wait->end) - MAX(span->start, wait->start);
        if (overlap > 0 && lock_key(evidence, span->row) != key && span->row->state != STATE_GIL)
            tally_add(tally, span->row, overlap);
    }
}

static void add_holder(const struct evidence *evidence, struct tally *tally,
                       const struct thread_facts *waiter, uint64_t key)
{
    for (const struct span *span = waiter->spans; span < waiter->spans + waiter->span_count;
         span++) {
        const struct profile_wait *wait = row_wait(evidence, span->row);
        const struct process_row *process = wait->holder_pid && lock_key(evidence, span->row) == key
                                                ? holders_process(&evidence->holders, span->row)
                                                : NULL;
        const struct thread_facts *holder =
            process ? evidence_thread(evidence, process->id,
                                      wait->holder_tid ? wait->holder_tid : wait->holder_pid)
                    : NULL;
        if (holder)
            add_overlap(evidence, tally, holder, span, key);
    }
}

/* Where the lock names no holder, it is one of those that take turns at it, or else a neighbour. */
static void add_suspects(const struct evidence *evidence, struct tally *tally,
                         const struct queue *queue)
{
    const struct thread_facts *waiter = queue->threads[0];
    bool take_turns = false;
    for (size_t i = 0; queue->count > 1 && i < queue->count; i++)
        take_turns |= !thread_stands(evidence, queue->threads[i]);
    size_t count = take_turns ? queue->count : evidence->thread_count;
    for (size_t i = 0; i < count; i++) {
        const struct thread_facts *other = take_turns ? queue->threads[i] : &evidence->threads[i];
        if (!take_turns &&
            (other == waiter || other->process != waiter->process || other->on_processor == 0))
            continue;
        for (const struct profile_row *row = other->rows; row < other->rows + other->row_count;
             row++)
            if (row_activity(evidence, row) != ACTIVITY_LOCK &&
                row_activity(evidence, row) != ACTIVITY_GIL &&
                row_activity(evidence, row) != ACTIVITY_IDLE)
                tally_add(tally, row, row_time(row));
    }
}

static void report(const struct evidence *evidence, struct findings *findings,
                   const struct queue *queue)
{
    const struct profile *profile = &evidence->profile;
    struct tally tally = {.profile = profile};
    for (size_t i = 0; i < queue->count; i++)
        add_holder(evidence, &tally, queue->threads[i], queue->key);
    bool is_known = tally.count;
    if (!is_known)
        add_suspects(evidence, &tally, queue);
    const struct profile_row *held = tally_finish(&tally).row;
    double share = queue->waited / queue->their_time;
    struct finding *finding = finding_add(findings, "lock", WEIGHT_OF_QUEUE + share, profile,
                                          (held ? held : queue->row)->frame);
    for (size_t i = 0; i < queue->count; i++)
        finding_involve(finding, queue->threads[i]->process);
    finding_select_thread(finding, queue->row);
    say_more(&finding->summary, "%zu thread%s for a lock in %s, %.0f%% of the time.", queue->count,
             queue->count == 1 ? " waits" : "s queue", word_place(profile, queue->row->frame).text,
             100 * share);
    if (!held) {
        say_more(&finding->evidence, "Its holder was not seen.");
        return;
    }
    finding_involve(finding, processes_find(evidence->processes, held->process));
    finding_select_thread(finding, held);
    say_more(&finding->evidence, "%s in %s, %s.",
             is_known ? "Meanwhile its holder is mostly"
                      : "The lock names no holder; its likely holders are mostly",
             word_place(profile, held->frame).text, word_doing(evidence, held).text);
}

static void join_queue(struct queue *queue, const struct thread_facts *thread,
                       const struct profile_row *row)
{
    queue->waited += row_time(row);
    if (!queue->row || row_time(row) > row_time(queue->row))
        queue->row = row;
    if (queue->count && queue->threads[queue->count - 1] == thread)
        return;
    *MUST_APPEND(queue->threads, queue->count) = thread;
    queue->their_time += thread->time - thread->spent[ACTIVITY_READY];
}

void find_lock_queues(const struct evidence *evidence, struct findings *findings)
{
    struct queue *queues = NULL;
    size_t count = 0;
    struct table index = {0};
    for (size_t i = 0; i < evidence->thread_count; i++) {
        const struct thread_facts *thread = &evidence->threads[i];
        for (const struct profile_row *row = thread->rows; row < thread->rows + thread->row_count;
             row++) {
            uint64_t key = lock_key(evidence, row);
            struct entry *entry = key ? table_add(&index, key) : NULL;
            if (entry && !entry->value) {
                MUST_APPEND(queues, count)->key = key;
                entry->value = count;
            }
            if (entry)
                join_queue(&queues[entry->value - 1], thread, row);
        }
    }
    for (size_t i = 0; i < count; i++) {
        struct queue *queue = &queues[i];
        if (queue->waited >= OF_THE_WINDOW * evidence->window &&
            queue->waited >= OF_THEIR_TIME * queue->their_time &&
            !holders_node(&evidence->holders, queue->row)->blocker)
            report(evidence, findings, queue);
        free(queue->threads);
    }
    free(queues);
    table_free(&index);
}
