#include "collect/missed_ticks.h"

#include "collect/unwinding.h"
#include "threads/activity.h"

#include <time.h>

/* Five of the slowest ticks. Chance alone seldom makes a thread miss so many. */
#define LONGEST_LAG (50 * MILLISECOND)

#define CHECK_INTERVAL (40 * MILLISECOND)

static bool lags(const struct timer_source *timer, const struct timer_account *account)
{
    return account->latest.running_ns >
           account->explained_ns + timer->collector->interval + LONGEST_LAG;
}

/* This clock advances only by the ticks that find some thread of the process running. */
static uint64_t ticked_time_ns(pid_t pid)
{
    enum { PROFILING_CLOCK = 0 };
    return clock_ns((clockid_t)(~(uint32_t)pid << 3 | PROFILING_CLOCK));
}

/*
 * A long system call delays the signal too, but its sample is then right. Ticks do find such a
 * thread, and its time is the kernel's. The first test fails beside busy threads, and the second
 * where the thread's earlier time was the kernel's, since /proc splits all time by that share.
 */
static bool has_missed_ticks(const struct timer_account *account)
{
    const struct cpu_reading *from = &account->at_sample, *to = &account->latest;
    uint64_t half = (to->running_ns - from->running_ns) / 2;
    return from->running_ns &&
           (to->ticked_ns < from->ticked_ns + half || to->user_ns > from->user_ns + half);
}

/* Then even time in the kernel will get no sample of its own. */
static bool blocks_signal(const struct timer_source *timer, pid_t tid)
{
    struct task_status status;
    return procfs_status(tid, &status) && status.blocked & signal_bit(timer->signal);
}

/* A thread that has no timer has an account too, unless perf samples it or it is the agent's. */
static bool has_account(const struct timer_source *timer, const struct timed_thread *thread)
{
    return thread->tid && !timer->stream->signal_lost &&
           (thread->timed_since || (thread->obstacle && !timer->has_help));
}

static void read_clock(const struct timer_source *timer, struct timed_thread *thread)
{
    struct timer_account *account = &thread->account;
    struct thread_handle handle = thread_open(timer->collector->pid, thread->tid, false);
    struct thread_clock clock;
    struct task_stat stat;
    if (!has_account(timer, thread) || !thread_read_clock(&handle, &clock)) {
        *account = (struct timer_account){0};
        return;
    }
    if (clock.running_ns == account->latest.running_ns || !procfs_stat(thread->tid, &stat))
        return;
    if (!account->latest.running_ns)
        account->explained_ns = clock.running_ns;
    account->latest =
        (struct cpu_reading){clock.running_ns, stat.user_ns, ticked_time_ns(timer->collector->pid)};
    if (!account->at_sample.running_ns)
        account->at_sample = account->latest;
}

static void book_lag(struct missed_ticks *missed, struct timer_source *timer,
                     struct timed_thread *thread)
{
    struct collector *collector = timer->collector;
    struct timer_account *account = &thread->account;
    if (!thread->tid || !lags(timer, account) ||
        (thread->had_timer && !has_missed_ticks(account) && !blocks_signal(timer, thread->tid)))
        return;
    uint64_t lag = account->latest.running_ns - account->explained_ns - collector->interval;
    account->explained_ns += lag;
    table_add(&timer->booked, (uint64_t)thread->tid)->value += lag;
    collector_count_unsampled(collector, collector_thread(collector, thread->tid, false), lag);
    if (!missed->is_noted)
        collector_note(collector, "[unsampled] is CPU time of threads that blocked the timer's "
                                  "signal, or ran only between the kernel's ticks, where no timer "
                                  "fires; --engine perf sees it");
    missed->is_noted = true;
}

/* A later timer counts from its own start, so its first sample brings none of the earlier time. */
static void start_over(struct timer_source *timer, struct timed_thread *thread)
{
    struct entry *booked = table_find(&timer->booked, (uint64_t)thread->tid);
    if (booked)
        table_remove(&timer->booked, booked);
    thread->account.at_sample = (struct cpu_reading){0};
}

/*
 * A thread's account is settled as its timer comes back, however briefly it had none. The others
 * wait for their turn, since their coarse counters say little about a shorter time.
 */
static bool read_clocks(struct timer_source *timer, bool of_all)
{
    bool has_read = false;
    for (size_t slot = 0; slot < timer->slot_count; slot++) {
        struct timed_thread *thread = &timer->threads[slot];
        if (!of_all && !thread->gets_timer_back)
            continue;
        /* perf has sampled it meanwhile. */
        if (thread->gets_timer_back && timer->has_help)
            thread->account = (struct timer_account){0};
        read_clock(timer, thread);
        thread->had_timer = timer->stream->armed[slot] > 0 && !thread->gets_timer_back;
        thread->gets_timer_back = false;
        has_read = true;
    }
    return has_read;
}

void missed_ticks_check(struct missed_ticks *missed, struct timer_source *timer)
{
    /* A dropped sample would look like a missed one, and is counted already. */
    if (!timer->collector->opened_at || ring_reader_dropped(&timer->reader))
        return;
    if (missed->awaits_samples && timer->reader.tail >= missed->ring_head) {
        missed->awaits_samples = false;
        for (size_t slot = 0; slot < timer->slot_count; slot++) {
            book_lag(missed, timer, &timer->threads[slot]);
            if (!timer->threads[slot].had_timer)
                start_over(timer, &timer->threads[slot]);
        }
    }
    if (missed->awaits_samples || timer->collector->closed_at)
        return;
    bool is_due = now_ns() >= missed->due_at;
    missed->awaits_samples = read_clocks(timer, is_due);
    missed->ring_head = timer->reader.ring->head;
    if (is_due)
        missed->due_at = now_ns() + CHECK_INTERVAL + timer->slot_count * MILLISECOND;
}
