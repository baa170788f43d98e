/* One of a team that hardly waits at the team's barrier, while most of the others do. */
#include "diagnose/rules.h"

/* Shares of a member's time, and how much more work the straggler must have than the others. */
#define OTHERS_WAIT 0.3
#define CLEAR_GAP 0.25
#define MORE_WORK 1.25

struct team {
    const struct thread_facts **members;
    size_t count;
};

/* Time that it spends ready is the machine's fault, and not its own. */
static double work_of(const struct thread_facts *thread)
{
    return 1 - thread_share(thread, ACTIVITY_SYNC) - thread_share(thread, ACTIVITY_READY);
}

static int least_waiting_first(const void *left, const void *right)
{
    double a = thread_share(*(const struct thread_facts *const *)left, ACTIVITY_SYNC);
    double b = thread_share(*(const struct thread_facts *const *)right, ACTIVITY_SYNC);
    return (a > b) - (a < b);
}

/* Where the first member spends more time than the others do. */
static struct tally_item find_extra_work(const struct evidence *evidence, const struct team *team)
{
    struct tally tally = {.profile = &evidence->profile};
    for (size_t i = 0; i < team->count; i++) {
        const struct thread_facts *thread = team->members[i];
        double scale = (i ? -1 / (double)(team->count - 1) : 1) / thread->time;
        for (const struct profile_row *row = thread->rows; row < thread->rows + thread->row_count;
             row++)
            if (row_activity(evidence, row) != ACTIVITY_SYNC)
                tally_add(&tally, row, row_time(row) * scale);
    }
    return tally_finish(&tally);
}

static const struct profile_row *longest_meeting(const struct evidence *evidence,
                                                 const struct thread_facts *thread)
{
    const struct profile_row *longest = NULL;
    for (const struct profile_row *row = thread->rows; row < thread->rows + thread->row_count;
         row++)
        if (row_activity(evidence, row) == ACTIVITY_SYNC &&
            (!longest || row_time(row) > row_time(longest)))
            longest = row;
    return longest;
}

static void judge(const struct evidence *evidence, struct findings *findings, struct team *team)
{
    if (team->count < 2)
        return;
    qsort(team->members, team->count, sizeof(void *), least_waiting_first);
    const struct thread_facts *slowest = team->members[0],
                              *typical = team->members[team->count / 2];
    double waits = thread_share(typical, ACTIVITY_SYNC);
    if (waits < OTHERS_WAIT || waits - thread_share(slowest, ACTIVITY_SYNC) < CLEAR_GAP ||
        work_of(slowest) < MORE_WORK * work_of(typical))
        return;
    const struct profile_row *extra = find_extra_work(evidence, team).row;
    if (!extra)
        return;
    struct finding *finding = finding_add(findings, "straggler", WEIGHT_OF_STRAGGLER + waits,
                                          &evidence->profile, extra->frame);
    finding_select(finding, evidence, slowest);
    say_more(&finding->summary, "%s holds the job back. ", word_thread(slowest, true).text);
    if (team->count == 2)
        say_more(&finding->summary, "The other waits");
    else
        say_more(&finding->summary, "The other %zu wait", team->count - 1);
    say_more(&finding->summary, " for it in %s, %.0f%% of the time.",
             word_callee(evidence, longest_meeting(evidence, typical)).text, 100 * waits);
    say_more(&finding->evidence, "It spends that time in %s, %s.",
             word_place(&evidence->profile, extra->frame).text, word_doing(evidence, extra).text);
}

static bool meets_others(const struct evidence *evidence, const struct thread_facts *thread)
{
    return thread->spent[ACTIVITY_SYNC] > 0 && thread->time >= evidence->window / 2 &&
           !thread_is_motionless(evidence, thread);
}

/* Visits the user's functions in a stack, but for `main`. Returns whether any was in the set. */
static bool match_functions(const struct evidence *evidence, struct table *set, size_t frame,
                            bool add)
{
    const struct profile *profile = &evidence->profile;
    bool found = false;
    for (; (frame = evidence->places[frame].own); frame = profile->frames[frame].parent) {
        size_t function = profile->frames[frame].function;
        if (strcmp(profile->functions[function].name, "main") != 0)
            found |= (add ? table_add(set, function + 1) : table_find(set, function + 1)) != NULL;
    }
    return found;
}

/* A straggler may never be seen at the barrier. It is known by running the same code. */
static struct team find_workers(const struct evidence *evidence)
{
    const struct thread_facts *end = evidence->threads + evidence->thread_count;
    struct table functions = {0};
    struct team team = {0};
    for (const struct thread_facts *thread = evidence->threads; thread < end; thread++)
        for (size_t i = 0; meets_others(evidence, thread) && i < thread->row_count; i++)
            match_functions(evidence, &functions, thread->rows[i].frame, true);
    for (const struct thread_facts *thread = evidence->threads; thread < end; thread++) {
        double shared = 0, in_step = thread->spent[ACTIVITY_SYNC];
        for (const struct profile_row *row = thread->rows; row < thread->rows + thread->row_count;
             row++)
            if (row_activity(evidence, row) != ACTIVITY_SYNC &&
                match_functions(evidence, &functions, row->frame, false))
                shared += row_time(row);
        /* OpenMP's threads wait at a barrier also while the main thread works alone. */
        bool has_own_code = shared > 0 || evidence->places[thread->top->frame].own;
        if (has_own_code && shared + in_step >= evidence->window / 2 &&
            !thread_is_motionless(evidence, thread))
            *MUST_APPEND(team.members, team.count) = thread;
    }
    table_free(&functions);
    return team;
}

void find_stragglers(const struct evidence *evidence, struct findings *findings)
{
    struct team team = {0};
    if (evidence->rank_count < 2)
        team = find_workers(evidence);
    for (size_t i = 0; evidence->rank_count >= 2 && i < evidence->rank_count; i++)
        *MUST_APPEND(team.members, team.count) = evidence->ranks[i];
    judge(evidence, findings, &team);
    free(team.members);
}
