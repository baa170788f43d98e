/* Threads that queue for Python's GIL, and what its holder runs. */
#include "diagnose/rules.h"

/* Shares of a thread's time, and of the window. */
#define QUEUES 0.1
#define OF_THE_WINDOW 0.25

void find_gil_queue(const struct evidence *evidence, struct findings *findings)
{
    const struct thread_facts *end = evidence->threads + evidence->thread_count;
    struct table queueing = {0};
    double waited = 0, their_time = 0;
    size_t count = 0;
    for (const struct thread_facts *thread = evidence->threads; thread < end; thread++) {
        if (thread_share(thread, ACTIVITY_GIL) < QUEUES)
            continue;
        table_add(&queueing, table_key((uint64_t)thread->process->id, 0))->value =
            (uintptr_t)thread->process;
        waited += thread->spent[ACTIVITY_GIL];
        their_time += thread->time;
        count++;
    }
    struct tally tally = {.profile = &evidence->profile};
    for (const struct thread_facts *thread = evidence->threads; thread < end; thread++)
        if (table_find(&queueing, table_key((uint64_t)thread->process->id, 0)))
            for (const struct profile_row *row = thread->rows;
                 row < thread->rows + thread->row_count; row++)
                if (row->holds_gil && row->state != STATE_GIL)
                    tally_add(&tally, row, row_time(row));
    struct tally_item top = tally_finish(&tally);
    if (top.row && waited >= OF_THE_WINDOW * evidence->window) {
        struct finding *finding =
            finding_add(findings, "gil", WEIGHT_OF_QUEUE + waited / their_time, &evidence->profile,
                        top.row->frame);
        for (size_t i = 0; i < queueing.capacity; i++)
            if (queueing.entries[i].key)
                finding_involve(finding, (const struct process_row *)queueing.entries[i].value);
        finding_select_thread(finding, top.row);
        say_more(&finding->summary, "%zu thread%s for the GIL, %.0f%% of the time.", count,
                 count == 1 ? " waits" : "s queue", 100 * waited / their_time);
        say_more(&finding->evidence, "For %.0f%% of the time that it is held, its holder is in %s.",
                 100 * top.amount / tally.total,
                 word_place(&evidence->profile, top.row->frame).text);
    }
    table_free(&queueing);
}
