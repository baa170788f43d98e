/* A thread that has work to do, but mostly waits for a file, a peer or a timer. */
#include "diagnose/rules.h"

/* Shares of the thread's time. */
#define MOSTLY 0.5
#define WORKS 0.02

/*
 * A heartbeat or an idle loop also sleeps and wakes, but it does next to nothing in between, and it
 * sleeps right in its loop. A sleep in the midst of work is some calls further down.
 */
static bool sleeps_at_work(const struct evidence *evidence, const struct thread_facts *thread,
                           const struct profile_row *sleep)
{
    if (thread_share(thread, ACTIVITY_RUNNING) + thread_share(thread, ACTIVITY_IO) >= WORKS)
        return true;
    enum { LOOP_DEPTH = 2, WAKES_PER_SECOND = 4 };
    bool is_python =
        evidence->profile
            .functions[evidence->profile.frames[evidence->places[sleep->frame].own].function]
            .language == LANGUAGE_PYTHON;
    bool wakes_often = (double)thread->span_count >= WAKES_PER_SECOND * evidence->window;
    return thread->is_main && wakes_often &&
           own_depth(evidence, sleep->frame) > (size_t)LOOP_DEPTH + is_python;
}

static void judge(const struct evidence *evidence, struct findings *findings,
                  const struct thread_facts *thread, double most_running)
{
    struct tally tally = {.profile = &evidence->profile};
    for (const struct profile_row *row = thread->rows; row < thread->rows + thread->row_count;
         row++) {
        enum activity activity = row_activity(evidence, row);
        if ((activity == ACTIVITY_IO && !awaits_orders(evidence, row)) ||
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
