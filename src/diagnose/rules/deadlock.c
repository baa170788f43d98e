#include "diagnose/rules.h"

static void report(const struct evidence *evidence, struct findings *findings,
                   const struct deadlock *deadlock)
{
    const struct profile *profile = &evidence->profile;
    /* A member that waits for a lock shows the fault better than one that joins a thread. */
    size_t first = 0;
    while (first + 1 < deadlock->count &&
           row_activity(evidence, deadlock->members[first]) != ACTIVITY_LOCK)
        first++;
    struct finding *finding = finding_add(findings, "deadlock", WEIGHT_OF_DEADLOCK, profile,
                                          deadlock->members[first]->frame);
    if (deadlock->count == 1)
        say_more(&finding->summary,
                 "A thread is in a deadlock: it waits for a lock that it holds.");
    else
        say_more(&finding->summary, "%zu threads are in a deadlock: each waits for the next.",
                 deadlock->count);
    for (size_t i = 0; i < deadlock->count; i++) {
        const struct profile_row *row = deadlock->members[(first + i) % deadlock->count];
        const struct thread_facts *thread = evidence_thread(evidence, row->process, row->tid);
        if (!thread)
            continue;
        finding_involve(finding, thread->process);
        finding_select_thread(finding, row);
        finding_offer(finding, "stacks", thread->process);
        say_more(&finding->evidence, "%s%s is in %s, %s.", i ? " " : "",
                 word_thread(thread, true).text, word_place(profile, row->frame).text,
                 word_doing(evidence, row).text);
    }
}

void find_deadlocks(const struct evidence *evidence, struct findings *findings)
{
    for (size_t i = 0; i < evidence->holders.deadlock_count; i++)
        report(evidence, findings, &evidence->holders.deadlocks[i]);
}
