/* Threads that are ready but not run, or that wait for their own memory. */
#include "diagnose/rules.h"

/* The time held up, as a share of the time that a core is wanted, and of the window. */
#define HELD_UP 0.42
#define OF_THE_WINDOW 0.3

/* A job that gets this share of the machine has only itself to blame. */
#define FILLS 0.7

struct need {
    const struct process_row *process;
    double running, ready, paging;
};

static bool is_starved(const struct need *need)
{
    double held_up = need->ready + need->paging;
    return held_up > 0 && held_up >= HELD_UP * (held_up + need->running);
}

/* The cores that the whole job got, its spinning and its processes that were not held up too. */
static double cores_of_job(const struct evidence *evidence)
{
    double running = 0;
    for (size_t i = 0; i < evidence->thread_count; i++)
        running += evidence->threads[i].on_processor;
    return running / evidence->window;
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
                 "The threads wait for pages: memory is short, or a mapped file is slow.");
    else if (throttled >= evidence->window / 10)
        say_more(&finding->evidence,
                 "The cgroup's quota of CPU time throttled the threads for %.1f s; "
                 "raise it, or run fewer threads.",
                 throttled);
    else if (allowed && allowed < online && wanted > 1.2 * allowed)
        say_more(&finding->evidence,
                 "The threads want %.1f cores, and are pinned to %.0f of the machine's "
                 "%.0f; check taskset or the launcher's binding.",
                 wanted, allowed, online);
    else
        say_more(&finding->evidence, "The threads want %.1f cores and get %.1f%s.", wanted,
                 all->running / evidence->window,
                 online && wanted > online && cores_of_job(evidence) >= FILLS * online
                     ? "; the machine has too few for so many threads"
                     : "; other programs take the rest");
}

static const struct thread_facts *most_held_up(const struct evidence *evidence,
                                               const struct process_row *process)
{
    const struct thread_facts *most = evidence->threads;
    double longest = 0;
    for (size_t i = 0; i < evidence->thread_count; i++) {
        const struct thread_facts *thread = &evidence->threads[i];
        double time = thread->spent[ACTIVITY_READY] + thread->spent[ACTIVITY_PAGING];
        if (thread->process == process && time > longest) {
            most = thread;
            longest = time;
        }
    }
    return most;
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
    finding_select(finding, evidence, most_held_up(evidence, worst.process));
    if (count == 1)
        say_more(&finding->summary, "%s is", word_process(worst.process, true).text);
    else
        say_more(&finding->summary, "%zu processes are", count);
    say_more(&finding->summary, " held up for %.0f%% of the time in which %s could run.",
             100 * share, count == 1 ? "it" : "they");
    explain(evidence, finding, &worst, &all);
}
