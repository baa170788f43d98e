/* A thread that stood in one wait for the whole window, where that wait is not one for work. */
#include "diagnose/rules.h"

#include <inttypes.h>

/* Shares of the window. A wait that wakes on a time-out and goes on waiting takes no more. */
#define HARDLY_RUNS 0.0002
#define QUIET 0.002

struct job {
    bool is_quiet, serves, has_idle_pool, has_sleeper;
};

static struct job size_up(const struct evidence *evidence)
{
    struct job job = {.is_quiet = true};
    struct table idlers = {0};
    for (size_t i = 0; i < evidence->thread_count; i++) {
        const struct thread_facts *thread = &evidence->threads[i];
        enum activity activity = row_activity(evidence, thread->top);
        bool is_idle = activity == ACTIVITY_IDLE || activity == ACTIVITY_TIMER;
        bool is_own = evidence->places[thread->top->frame].own;
        job.is_quiet &= thread->on_processor < QUIET * evidence->window &&
                        (!is_own || thread_stands(evidence, thread));
        job.has_sleeper |= is_own && is_idle && row_wait(evidence, thread->top)->timed;
        job.serves |= is_idle && wait_serves(row_wait(evidence, thread->top));
        if (is_idle && table_add(&idlers, evidence->places[thread->top->frame].loose | 1)->value++)
            job.has_idle_pool = true;
    }
    table_free(&idlers);
    return job;
}

static const struct thread_facts *holder_of(const struct evidence *evidence,
                                            const struct thread_facts *thread)
{
    const struct profile_wait *wait = row_wait(evidence, thread->top);
    const struct process_row *process =
        wait->holder_pid ? holders_process(&evidence->holders, thread->top) : NULL;
    return process ? evidence_thread(evidence, process->id,
                                     wait->holder_tid ? wait->holder_tid : wait->holder_pid)
                   : NULL;
}

/* Where a chain of holders or joins ends. NULL if one on the way has moved, or in a cycle. */
static const struct thread_facts *end_of_chain(const struct evidence *evidence,
                                               const struct thread_facts *thread)
{
    enum { LONGEST_CHAIN = 64 };
    for (int step = 0; step < LONGEST_CHAIN; step++) {
        const struct thread_facts *holder = holder_of(evidence, thread);
        if (!holder)
            return thread;
        if (!thread_is_motionless(evidence, holder))
            return NULL;
        thread = holder;
    }
    return NULL;
}

static bool peer_is_silent(const struct evidence *evidence, const struct thread_facts *thread,
                           const struct job *job)
{
    const struct profile_wait *wait = row_wait(evidence, thread->top);
    if (strstr(wait->remark, "state D") || strstr(wait->call, "write") ||
        starts_with(wait->call, "send") || strcmp(wait->call, "connect") == 0)
        return true;
    /* A later stage of a pipeline has nothing to do until the one before it delivers. */
    const struct process_row *peer = evidence_peer(evidence, thread->top);
    if (awaits_orders(evidence, thread->top) ||
        (peer && peer != thread->process && peer->parent_pid != thread->process->pid))
        return false;
    if (peer || !thread->is_main)
        return job->is_quiet && !job->serves && evidence->places[thread->top->frame].own &&
               (peer != thread->process || !job->has_idle_pool);
    return true;
}

/* Nobody is left who could end an untimed wait, unless the job is there to wait for work. */
static bool waits_in_vain(const struct evidence *evidence, const struct thread_facts *thread,
                          const struct job *job)
{
    const struct profile_wait *wait = row_wait(evidence, thread->top);
    return job->is_quiet && !job->serves && !job->has_idle_pool && !job->has_sleeper &&
           !wait->timed && (wait->address || strcmp(wait->kind, "semaphore") == 0);
}

/* How much it says about the cause, or 0 if the thread is not stuck. */
static double judge(const struct evidence *evidence, const struct thread_facts *thread,
                    const struct job *job)
{
    const struct thread_facts *last = end_of_chain(evidence, thread);
    switch (last ? row_activity(evidence, thread->top) : ACTIVITY_RUNNING) {
    case ACTIVITY_HALTED:
        return thread->is_main ? 0.9 : 0;
    case ACTIVITY_LOCK:
        return last != thread || thread_is_motionless(evidence, thread) || job->is_quiet ? 0.8 : 0;
    case ACTIVITY_PAGING:
    case ACTIVITY_IO:
        return peer_is_silent(evidence, thread, job) ? 0.6 : 0;
    case ACTIVITY_SYNC:
        return job->is_quiet && strcmp(row_wait(evidence, thread->top)->kind, "barrier") == 0 ? 0.4
                                                                                              : 0;
    case ACTIVITY_RELATIVE:
    case ACTIVITY_IDLE:
        return thread->is_main && row_activity(evidence, last->top) == ACTIVITY_IDLE &&
                       waits_in_vain(evidence, last, job)
                   ? 0.2
                   : 0;
    default:
        return 0;
    }
}

static void report(const struct evidence *evidence, struct findings *findings,
                   const struct thread_facts *thread, double weight)
{
    const struct profile *profile = &evidence->profile;
    const struct thread_facts *last = end_of_chain(evidence, thread);
    /* A holder that idles, as a session in a transaction does, shows less than its victim. */
    bool idles =
        row_activity(evidence, last->top) == ACTIVITY_IDLE && last->process != thread->process;
    const struct thread_facts *shown = idles ? thread : last;
    const struct profile_wait *wait = row_wait(evidence, shown->top);
    struct finding *finding =
        finding_add(findings, "stuck", WEIGHT_OF_STANDSTILL + weight, profile, shown->top->frame);
    finding_select(finding, evidence, shown);
    finding_involve(finding, thread->process);
    finding_offer(finding, "stacks", shown->process);
    finding_offer(finding, "stacks", thread->process);
    say_more(&finding->summary, "%s is stuck in %s.", word_thread(shown, true).text,
             word_place(profile, shown->top->frame).text);
    say_more(&finding->evidence, "It was %s for all of the %.1f s.",
             word_doing(evidence, shown->top).text, evidence->window);
    if (wait->holder_pid)
        say_more(&finding->evidence, " The holder is in process %" PRId64 ".", wait->holder_pid);
    if (shown != thread)
        say_more(&finding->evidence, " %s waits for it in %s.", word_thread(thread, true).text,
                 word_place(profile, thread->top->frame).text);
}

/* Without a known holder, a lock that others take and release is a queue, and no standstill. */
static void mark_busy_locks(const struct evidence *evidence, struct table *busy)
{
    for (size_t i = 0; i < evidence->thread_count; i++) {
        const struct thread_facts *thread = &evidence->threads[i];
        for (size_t j = 0; !thread_stands(evidence, thread) && j < thread->row_count; j++)
            if (row_activity(evidence, &thread->rows[j]) == ACTIVITY_LOCK)
                table_add(busy, evidence->places[thread->rows[j].frame].loose | 1);
    }
}

void find_stuck_threads(const struct evidence *evidence, struct findings *findings)
{
    struct job job = size_up(evidence);
    struct table busy = {0};
    mark_busy_locks(evidence, &busy);
    for (size_t i = 0; i < evidence->thread_count; i++) {
        const struct thread_facts *thread = &evidence->threads[i];
        if (!thread_stands(evidence, thread) || thread_is_bystander(evidence, thread) ||
            thread->on_processor > HARDLY_RUNS * evidence->window || !thread->top->unmoved ||
            (thread->on_processor > 0 && !row_wait(evidence, thread->top)->timed &&
             row_activity(evidence, thread->top) != ACTIVITY_LOCK) ||
            table_find(&busy, evidence->places[thread->top->frame].loose | 1))
            continue;
        double weight = judge(evidence, thread, &job);
        if (weight > 0)
            report(evidence, findings, thread, weight);
    }
    table_free(&busy);
}
