/* Threads that are ready but not run, or that wait for their own memory. */
#include "diagnose/rules.h"

/* The time held up, as a share of the time that a core is wanted, and of the window. */
#define HELD_UP 0.42
#define OF_THE_WINDOW 0.3

struct need {
    const struct process_row *process;
    double running, ready, paging;
};

static bool is_starved(const struct need *need)
{
    double held_up = need->ready + need->paging;
    return held_up > 0 && held_up >= HELD_UP * (held_up + need->running);
}

static void explain(const struct evidence *evidence, struct finding *finding,
                    const struct need *worst, const struct need *all)
{
    double throttled = evidence_reading(evidence, worst->process, "throttled", true) / 1e9;
    double allowed = evidence_reading(evidence, worst->process, "allowed processors", false);
    double online = evidence_reading(evidence, worst->process, "online processors", false);
    double wanted = (all->running + all->ready) / evidence->window;
    if (all->paging > all->ready)
        say_more(&finding->evidence,
                 "They wait for pages: memory is short, or a mapped file is slow.");
    else if (throttled >= evidence->window / 10)
        say_more(&finding->evidence,
                 "Their cgroup's quota of CPU time throttled them for %.1f s; "
                 "raise it, or run fewer threads.",
                 throttled);
    else if (allowed && allowed < online && wanted > 1.2 * allowed)
        say_more(&finding->evidence,
                 "They want %.1f cores, and are pinned to %.0f of the machine's "
                 "%.0f; check taskset or the launcher's binding.",
                 wanted, allowed, online);
    else
        say_more(&finding->evidence, "They want %.1f cores and get %.1f%s.", wanted,
                 all->running / evidence->window,
                 online && wanted > online ? "; the machine has too few for so many threads"
                                           : "; other programs take the rest");
}

void find_starvation(const struct evidence *evidence, struct findings *findings)
{
    const struct thread_facts *threads = evidence->threads;
    AUTO_FREE struct need *needs = NULL;
    struct need all = {0}, worst = {0};
    size_t count = 0;
    for (size_t i = 0; i < evidence->thread_count;) {
        struct need need = {.process = threads[i].process};
        for (; i < evidence->thread_count && threads[i].process == need.process; i++) {
            need.running += threads[i].spent[ACTIVITY_RUNNING];
            need.ready += threads[i].spent[ACTIVITY_READY];
            need.paging += threads[i].spent[ACTIVITY_PAGING];
        }
        if (!is_starved(&need) || need.ready + need.paging < evidence->window / 100)
            continue;
        *MUST_APPEND(needs, count) = need;
        all = (struct need){NULL, all.running + need.running, all.ready + need.ready,
                            all.paging + need.paging};
        worst = need.ready + need.paging > worst.ready + worst.paging ? need : worst;
    }
    double held_up = all.ready + all.paging;
    if (!worst.process || held_up < OF_THE_WINDOW * evidence->window)
        return;
    double share = held_up / (held_up + all.running);
    struct finding *finding =
        finding_add(findings, "starved", WEIGHT_OF_TIME + 0.85 + share / 10, &evidence->profile, 0);
    for (size_t i = 0; i < count; i++)
        finding_involve(finding, needs[i].process);
    say_more(
        &finding->summary,
        "The threads of %zu process%s are held up for %.0f%% of the time in which they could run.",
        count, count == 1 ? "" : "es", 100 * share);
    explain(evidence, finding, &worst, &all);
}
