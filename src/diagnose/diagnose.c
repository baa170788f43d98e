#include "diagnose/rules.h"

enum { MOST_FINDINGS = 5 };

static rule *const rules[] = {
    find_deadlocks,   find_stuck_ranks, find_stuck_threads, find_stragglers, find_growth,
    find_lock_queues, find_gil_queue,   find_starvation,    find_long_waits, find_hot_function,
};

struct finding *finding_add(struct findings *findings, const char *kind, double weight,
                            const struct profile *profile, size_t frame)
{
    struct finding *finding = MUST_APPEND(findings->items, findings->count);
    *finding = (struct finding){.kind = kind, .weight = weight};
    size_t own = profile_own_frame(profile, frame), place = 0;
    for (; frame; frame = profile->frames[frame].parent) {
        const struct profile_frame *at = &profile->frames[frame];
        const struct profile_function *function = &profile->functions[at->function];
        place = frame == own ? finding->depth : place;
        *MUST_APPEND(finding->stack, finding->depth) =
            (struct finding_frame){must_have(strdup(function->name)), must_have(strdup(at->file)),
                                   must_have(strdup(function->library)), at->line};
    }
    finding->place = finding->depth ? &finding->stack[place] : NULL;
    return finding;
}

void finding_involve(struct finding *finding, const struct process_row *process)
{
    *MUST_APPEND(finding->pids, finding->pid_count) = process->pid;
    if (process->rank >= 0)
        *MUST_APPEND(finding->ranks, finding->rank_count) = process->rank;
}

static void finding_free(struct finding *finding)
{
    for (size_t i = 0; i < finding->depth; i++) {
        free(finding->stack[i].function);
        free(finding->stack[i].file);
        free(finding->stack[i].library);
    }
    free(finding->stack);
    free(finding->summary);
    free(finding->evidence);
    free(finding->pids);
    free(finding->ranks);
}

static int weightiest_first(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    return a->weight != b->weight ? (a->weight < b->weight) - (a->weight > b->weight)
                                  : strcmp(a->summary, b->summary);
}

/* Memory is another matter than time, also where one function takes both. */
static bool repeats(const struct finding *later, const struct finding *earlier)
{
    return later->place && earlier->place && strcmp(later->kind, "memory") != 0 &&
           strcmp(later->kind, "deadlock") != 0 &&
           strcmp(later->place->function, earlier->place->function) == 0;
}

static void absorb(struct finding *earlier, const struct finding *later)
{
    for (size_t i = 0; i < later->pid_count; i++)
        *MUST_APPEND(earlier->pids, earlier->pid_count) = later->pids[i];
    for (size_t i = 0; i < later->rank_count; i++)
        *MUST_APPEND(earlier->ranks, earlier->rank_count) = later->ranks[i];
}

static void keep_the_weightiest(struct findings *findings)
{
    size_t kept = 0;
    qsort(findings->items, findings->count, sizeof *findings->items, weightiest_first);
    for (size_t i = 0; i < findings->count; i++) {
        struct finding *finding = &findings->items[i], *earlier = findings->items;
        while (earlier < findings->items + kept && !repeats(finding, earlier))
            earlier++;
        bool is_new = earlier == findings->items + kept;
        if (!is_new && strcmp(earlier->kind, finding->kind) == 0)
            absorb(earlier, finding);
        if (is_new && kept < MOST_FINDINGS)
            findings->items[kept++] = *finding;
        else
            finding_free(finding);
    }
    findings->count = kept;
    for (struct finding *finding = findings->items; finding < findings->items + kept; finding++) {
        finding->pid_count = sort_distinct(finding->pids, finding->pid_count);
        finding->rank_count = sort_distinct(finding->ranks, finding->rank_count);
    }
}

static void write_overview(struct findings *findings, const struct evidence *evidence)
{
    double running = 0;
    for (size_t i = 0; i < evidence->thread_count; i++)
        running += evidence->threads[i].on_processor;
    size_t threads = evidence->thread_count, processes = evidence->process_index.count;
    say_more(&findings->overview, "In %.1f s, %zu thread%s in %zu process%s used %.0f%% of a core.",
             evidence->window, threads, threads == 1 ? "" : "s", processes,
             processes == 1 ? "" : "es", running ? 100 * running / evidence->window : 0);
}

static const struct kind *kind_to_diagnose(struct recording *recording)
{
    static const char *const names[] = {"why", "wall"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (db_run(recording, "SELECT count(*) FROM processes WHERE kind = ?", "t", names[i]))
            return kind_named(names[i]);
    return NULL;
}

bool can_diagnose(struct recording *recording)
{
    return kind_to_diagnose(recording);
}

void diagnose(struct findings *findings, struct recording *recording,
              const struct processes *processes)
{
    const struct kind *kind = kind_to_diagnose(recording);
    struct evidence evidence;
    *findings = (struct findings){0};
    evidence_load(&evidence, recording, processes, kind ? kind : kind_named("why"));
    for (size_t i = 0; evidence.window > 0 && i < COUNT_OF(rules); i++)
        rules[i](&evidence, findings);
    if (findings->count)
        keep_the_weightiest(findings);
    write_overview(findings, &evidence);
    evidence_free(&evidence);
}

void findings_free(struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++)
        finding_free(&findings->items[i]);
    free(findings->items);
    free(findings->overview);
}
