/* A busy job whose running time goes to one function. */
#include "diagnose/rules.h"

/* The share of the window for which a core is wanted, and the function's share of that. */
#define BUSY 0.4
#define HOT 0.3

/* Most of the running time, for a callee of unnamed code. */
#define NEARLY_ALL 0.8

static bool is_unnamed(const struct profile *profile, size_t frame)
{
    return strcmp(profile->functions[profile->frames[frame].function].name, "[unknown]") == 0;
}

/* The innermost frame without a name, in a stack that has no code of the user's; or 0. */
static size_t unnamed_caller(const struct evidence *evidence, const struct profile_row *row)
{
    if (row_activity(evidence, row) != ACTIVITY_RUNNING || evidence->places[row->frame].own)
        return 0;
    size_t frame = row->frame;
    while (frame && !is_unnamed(&evidence->profile, frame))
        frame = evidence->profile.frames[frame].parent;
    return frame;
}

struct hot_spot {
    const struct profile_row *row;
    size_t frame;
    double time;
};

/*
 * A JIT's code may have no names, and the time of a library that it calls is spread over many small
 * functions. The innermost function under which nearly all of the time lies then stands for it.
 */
static struct hot_spot find_hot_callee(const struct evidence *evidence, double running)
{
    const struct profile *profile = &evidence->profile;
    AUTO_FREE struct hot_spot *spots = must_have(calloc(profile->function_count, sizeof *spots));
    for (const struct profile_row *row = profile->rows; row < profile->rows + profile->row_count;
         row++) {
        size_t caller = unnamed_caller(evidence, row);
        for (size_t at = row->frame; caller && at != caller; at = profile->frames[at].parent) {
            struct hot_spot *spot = &spots[profile->frames[at].function];
            if (spot->row != row)
                *spot = (struct hot_spot){row, at, spot->time + row_time(row)};
        }
    }
    struct hot_spot top = {0};
    for (const struct hot_spot *spot = spots; spot < spots + profile->function_count; spot++)
        if (spot->row && spot->time >= NEARLY_ALL * running &&
            profile->frames[spot->frame].depth > profile->frames[top.frame].depth)
            top = *spot;
    return top;
}

static void report(const struct evidence *evidence, struct findings *findings,
                   const struct hot_spot *hot, double running, double wanted)
{
    const struct profile *profile = &evidence->profile;
    double share = hot->time / running;
    struct finding *finding = finding_add(
        findings, "cpu", WEIGHT_OF_TIME + 0.8 * MIN(wanted, 1) * share, profile, hot->frame);
    size_t function = profile->frames[evidence->places[hot->frame].own].function;
    for (const struct profile_row *row = profile->rows; row < profile->rows + profile->row_count;
         row++)
        if (row == hot->row ||
            (function && row_activity(evidence, row) == ACTIVITY_RUNNING &&
             profile->frames[evidence->places[row->frame].own].function == function))
            finding_involve(finding, processes_find(evidence->processes, row->process));
    finding_select_thread(finding, hot->row);
    finding_offer(finding, "cpu -d 10s", processes_find(evidence->processes, hot->row->process));
    say_more(&finding->summary, "%.0f%% of the running time goes to %s.", 100 * share,
             word_place(profile, hot->frame).text);
    say_more(&finding->evidence, "The job keeps %.1f cores busy.", running / evidence->window);
}

void find_hot_function(const struct evidence *evidence, struct findings *findings)
{
    struct tally tally = {.profile = &evidence->profile};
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
    double wanted = (tally.total + ready) / evidence->window;
    if (wanted < BUSY)
        return;
    struct hot_spot hot = top.row && top.amount >= HOT * tally.total
                              ? (struct hot_spot){top.row, top.row->frame, top.amount}
                              : find_hot_callee(evidence, tally.total);
    if (hot.row)
        report(evidence, findings, &hot, tally.total, wanted);
}
