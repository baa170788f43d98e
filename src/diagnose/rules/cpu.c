/* A busy job whose running time goes to one function. */
#include "diagnose/rules.h"

/* The share of the window for which a core is wanted, and the function's share of that. */
#define BUSY 0.4
#define HOT 0.3

void find_hot_function(const struct evidence *evidence, struct findings *findings)
{
    const struct profile *profile = &evidence->profile;
    struct tally tally = {.profile = profile};
    double ready = 0;
    for (size_t i = 0; i < evidence->thread_count; i++) {
        const struct thread_facts *thread = &evidence->threads[i];
        ready += thread->spent[ACTIVITY_READY];
        for (const struct profile_row *row = thread->rows; row < thread->rows + thread->row_count;
             row++)
            if (row_activity(evidence, row) == ACTIVITY_RUNNING)
                tally_add(&tally, row, row_time(row));
    }
    struct tally_item top = tally_finish(&tally);
    double cores = (tally.total + ready) / evidence->window;
    if (!top.row || cores < BUSY || top.amount < HOT * tally.total)
        return;
    double share = top.amount / tally.total;
    struct finding *finding = finding_add(
        findings, "cpu", WEIGHT_OF_TIME + 0.8 * MIN(cores, 1) * share, profile, top.row->frame);
    size_t function = profile->frames[evidence->places[top.row->frame].own].function;
    for (const struct profile_row *row = profile->rows; row < profile->rows + profile->row_count;
         row++)
        if (row == top.row ||
            (function && row_activity(evidence, row) == ACTIVITY_RUNNING &&
             profile->frames[evidence->places[row->frame].own].function == function))
            finding_involve(finding, processes_find(evidence->processes, row->process));
    say_more(&finding->summary, "%.0f%% of the running time goes to %s.", 100 * share,
             word_place(profile, top.row->frame).text);
    say_more(&finding->evidence, "The job keeps %.1f cores busy.", tally.total / evidence->window);
}
