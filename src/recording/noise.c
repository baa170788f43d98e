/* Tells a change from the luck of sampling. Samples and calls are taken to be Poisson counts. */
#include "recording/difference.h"

#include <math.h>

/* Two runs of the same program differ by this much, however many samples they have. */
static const double least_part_of_itself = 0.1, least_part_of_all = 0.005;

static double gap(const double values[SIDES])
{
    return fabs(values[AFTER] - values[BEFORE]);
}

/* Among many functions, some stray far by chance. This leaves about one run in 500 with such a one.
 */
static double least_surprise(const struct comparison *comparison)
{
    return 2 * log(200 * (double)comparison->count);
}

/* Surprise is the square of a number of standard deviations. */
static bool differ(const struct comparison *comparison, const double values[SIDES], double surprise)
{
    return surprise > least_surprise(comparison) &&
           gap(values) > least_part_of_itself * fmin(values[BEFORE], values[AFTER]);
}

static double surprise_of_gap(const double values[SIDES], double variance)
{
    return variance > 0 ? gap(values) * gap(values) / variance : INFINITY;
}

/* The likelihood-ratio test, which holds for small counts and for unequal rates of sampling. */
static double surprise_of_counts(const double values[SIDES], const double grains[SIDES])
{
    double both = grains[BEFORE] + grains[AFTER], surprise = 0;
    if (grains[BEFORE] == 0 || grains[AFTER] == 0)
        return surprise_of_gap(values, both * fmax(values[BEFORE], values[AFTER]));
    double pooled = (values[BEFORE] * grains[AFTER] + values[AFTER] * grains[BEFORE]) / both;
    for (enum side side = BEFORE; side < SIDES; side++)
        if (values[side] > 0)
            surprise += 2 * values[side] / grains[side] * log(values[side] / pooled);
    return surprise;
}

/* A loop that does nothing but call one function spends the same time when that gets slower. */
static void judge_calls(const struct comparison *comparison, struct change *change)
{
    const double grains[SIDES] = {1 / comparison->seconds[BEFORE], 1 / comparison->seconds[AFTER]};
    bool both_timed = change->means[BEFORE] > 0 && change->means[AFTER] > 0;
    change->size = gap(change->values);
    if (both_timed)
        change->size = fmax(change->size,
                            gap(change->means) * fmin(change->rates[BEFORE], change->rates[AFTER]));
    change->is_real =
        differ(comparison, change->rates, surprise_of_counts(change->rates, grains)) ||
        (both_timed ? differ(comparison, change->means,
                             surprise_of_gap(change->means,
                                             change->variances[BEFORE] + change->variances[AFTER]))
                    : change->size > least_part_of_itself * fmax(comparison->totals[BEFORE],
                                                                 comparison->totals[AFTER]));
}

static void judge_samples(const struct comparison *comparison, struct change *change)
{
    change->size = gap(change->values);
    change->is_real =
        differ(comparison, change->values, surprise_of_counts(change->values, change->grains)) &&
        change->size >
            least_part_of_all * fmax(comparison->totals[BEFORE], comparison->totals[AFTER]);
    /* A function that changed only in itself is in the table without callees. */
    if (comparison->with_callees && gap(change->selves) > (1 - least_part_of_itself) * change->size)
        change->is_real = false;
}

static int by_size(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    if (a->is_real != b->is_real)
        return a->is_real ? -1 : 1;
    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return strcmp(a->name, b->name);
}

void comparison_judge(struct comparison *comparison)
{
    for (size_t i = 0; i < comparison->count; i++) {
        (comparison->of_calls ? judge_calls : judge_samples)(comparison, &comparison->changes[i]);
        comparison->real_count += comparison->changes[i].is_real;
    }
    if (comparison->count)
        qsort(comparison->changes, comparison->count, sizeof *comparison->changes, by_size);
}
