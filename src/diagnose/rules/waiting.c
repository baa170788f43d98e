/* A thread that has work to do, but mostly waits for a file, a peer or a timer. */
#include "diagnose/rules.h"

/* Shares of the thread's time. */
#define MOSTLY 0.5
#define WORKS 0.01

/* Falling asleep and waking take time too, but that is no work. */
static double work_beside(const struct evidence *evidence, const struct thread_facts *thread,
                          const struct profile_row *sleep)
{
    const struct profile_frame *frames = evidence->profile.frames;
    size_t call = frames[evidence->places[sleep->frame].entry].function;
    double work = thread->spent[ACTIVITY_IO];
    for (const struct profile_row *row = thread->rows; row < thread->rows + thread->row_count;
         row++) {
        const struct place *place = &evidence->places[row->frame];
        if (row_activity(evidence, row) == ACTIVITY_RUNNING && place->own &&
            frames[place->entry].function != call)
            work += row_time(row);
    }
    return work / thread->time;
}

/*
 * A heartbeat or a loop that paces itself also sleeps and wakes, but right in its outermost
 * function, or with next to nothing in between. A sleep in the midst of work is further down.
 */
static bool sleeps_at_work(const struct evidence *evidence, const struct thread_facts *thread,
                           const struct profile_row *sleep)
{
    enum { WAKES_PER_SECOND = 4 };
    const struct profile *profile = &evidence->profile;
    size_t depth = own_depth(evidence, sleep->frame), own = evidence->places[sleep->frame].own;
    if (depth < 2)
        return false;
    if (work_beside(evidence, thread, sleep) >= WORKS)
        return true;
    /* A script's top level only calls the function that has the loop. */
    depth -= profile->functions[profile->frames[own].function].language == LANGUAGE_PYTHON;
    return thread->is_main && depth > 2 &&
           (double)thread->span_count >= WAKES_PER_SECOND * evidence->window;
}

static void judge(const struct evidence *evidence, struct findings *findings,
                  const struct thread_facts *thread, double most_running)
{
    struct tally tally = {.profile = &evidence->profile};
    for (const struct profile_row *row = thread->rows; row < thread->rows + thread->row_count;
         row++) {
        enum activity activity = row_activity(evidence, row);
        if ((activity == ACTIVITY_IO && !awaits_orders(evidence, row) &&
             !wait_is_loop_at_rest(row_wait(evidence, row))) ||
            activity == ACTIVITY_TIMER)
            tally_add(&tally, row, row_time(row));
    }
    struct tally_item top = tally_finish(&tally);
    double own_time = thread->time - thread->spent[ACTIVITY_READY];
    if (!top.row || tally.total < MOSTLY * own_time || top.amount < tally.total / 2 ||
        (row_activity(evidence, top.row) == ACTIVITY_TIMER &&
         !sleeps_at_work(evidence, thread, top.row)))
        return;
    /* A helper beside a far busier thread holds nothing back. */
    if (!thread->is_main && thread->on_processor < most_running / 10)
        return;
    /* Where the other end is part of the job, what that does is the likelier cause. */
    double share = top.amount / thread->time,
           weight = evidence_peer(evidence, top.row) ? share / 2 : share;
    struct finding *finding = finding_add(findings, "waiting", WEIGHT_OF_TIME + 0.85 * weight,
                                          &evidence->profile, top.row->frame);
    finding_select(finding, evidence, thread);
    say_more(&finding->summary, "%s spends %.0f%% of its time %s.", word_thread(thread, true).text,
             100 * share, word_doing(evidence, top.row).text);
    say_more(&finding->evidence, "That is in %s. It runs for %.1f%% of the time.",
             word_place(&evidence->profile, top.row->frame).text,
             100 * thread->on_processor / thread->time);
}

void find_long_waits(const struct evidence *evidence, struct findings *findings)
{
    const struct thread_facts *threads = evidence->threads;
    for (size_t first = 0, end = 0; first < evidence->thread_count; first = end) {
        double most_running = 0;
        for (; end < evidence->thread_count && threads[end].process == threads[first].process;
             end++)
            most_running = MAX(most_running, threads[end].on_processor);
        for (const struct thread_facts *thread = &threads[first]; thread < &threads[end]; thread++)
            if (thread->on_processor > 0 && thread->time >= evidence->window / 2 &&
                !thread_is_bystander(evidence, thread))
                judge(evidence, findings, thread, most_running);
    }
}
