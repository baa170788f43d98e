/* Ranks that never left a collective call, and the odd one that they wait for. */
#include "diagnose/rules.h"

#include <inttypes.h>

/* One sample elsewhere is progress. Time that has no stack shows nothing either way. */
static bool never_left_its_call(const struct evidence *evidence, const struct thread_facts *rank)
{
    const struct place *places = evidence->places;
    if (row_activity(evidence, rank->top) != ACTIVITY_SYNC)
        return false;
    for (const struct profile_row *row = rank->rows; row < rank->rows + rank->row_count; row++)
        if (places[row->frame].own && places[row->frame].loose != places[rank->top->frame].loose)
            return false;
    return rank->time >= evidence->window / 2;
}

/* The rank in the place that fewest share; of equals, one that is outside the collective calls. */
static const struct thread_facts *find_odd_one(const struct evidence *evidence, size_t *company)
{
    struct table counts = {0};
    const struct thread_facts *odd = NULL;
    for (size_t i = 0; i < evidence->rank_count; i++)
        table_add(&counts, evidence->places[evidence->ranks[i]->top->frame].loose | 1)->value++;
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; i < evidence->rank_count; i++) {
        const struct thread_facts *rank = evidence->ranks[i];
        uint64_t count = table_find(&counts, evidence->places[rank->top->frame].loose | 1)->value;
        uint64_t score = count + (rank->spent[ACTIVITY_SYNC] > 0 ? evidence->rank_count : 0);
        /* Of two that are alone, the one further down in its own code has left the main loop. */
        if (score < least ||
            (score == least && odd &&
             own_depth(evidence, rank->top->frame) > own_depth(evidence, odd->top->frame))) {
            least = score;
            odd = rank;
            *company = count;
        }
    }
    table_free(&counts);
    return odd;
}

static const struct profile_row *usual_row(const struct evidence *evidence,
                                           const struct thread_facts *thread)
{
    struct tally tally = {.profile = &evidence->profile};
    for (size_t i = 0; i < thread->row_count; i++)
        tally_add(&tally, &thread->rows[i], row_time(&thread->rows[i]));
    const struct profile_row *row = tally_finish(&tally).row;
    return row ? row : thread->top;
}

void find_stuck_ranks(const struct evidence *evidence, struct findings *findings)
{
    size_t company = 0, waiting = 0;
    const struct thread_facts *odd = find_odd_one(evidence, &company), *other = NULL;
    for (size_t i = 0; i < evidence->rank_count; i++) {
        const struct thread_facts *rank = evidence->ranks[i];
        if (rank->spent[ACTIVITY_SYNC] == 0)
            continue;
        if (!never_left_its_call(evidence, rank))
            return;
        waiting += rank != odd;
        if (!other ||
            evidence->places[rank->top->frame].loose != evidence->places[odd->top->frame].loose)
            other = rank;
    }
    if (!other)
        return;
    const struct profile_row *row = usual_row(evidence, odd);
    struct wording place = word_place(&evidence->profile, row->frame);
    struct finding *finding =
        finding_add(findings, "stuck", WEIGHT_OF_STANDSTILL + 1, &evidence->profile, row->frame);
    if (company == evidence->rank_count) {
        say_more(&finding->summary, "Every rank that was seen stayed in %s for all of the %.1f s.",
                 word_callee(evidence, row).text, evidence->window);
        say_more(&finding->evidence,
                 "It is called from %s. They wait for one another, or for a "
                 "rank that is not in this recording.",
                 place.text);
        for (size_t i = 0; i < evidence->rank_count; i++)
            finding_involve(finding, evidence->ranks[i]->process);
        snprintf(finding->selection, sizeof finding->selection, "--rank %" PRId64,
                 odd->process->rank);
        finding_offer(finding, "stacks", odd->process);
        return;
    }
    finding_select(finding, evidence, odd);
    finding_offer(finding, "stacks", odd->process);
    say_more(&finding->summary, "%s is stuck in %s, and the job with it.",
             word_thread(odd, true).text, place.text);
    if (row_activity(evidence, row) == ACTIVITY_SYNC)
        say_more(&finding->evidence, "It is inside %s.", word_callee(evidence, row).text);
    else
        say_more(&finding->evidence, "It is %s.", word_doing(evidence, row).text);
    say_more(&finding->evidence,
             " %zu other rank%s never left a collective call in %.1f s: %s, from %s.", waiting,
             waiting == 1 ? "" : "s", evidence->window, word_callee(evidence, other->top).text,
             word_place(&evidence->profile, other->top->frame).text);
}
