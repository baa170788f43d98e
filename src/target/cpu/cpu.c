/*
 * The cpu tool, for Python and for where perf is forbidden: a timer on each thread's CPU clock. It
 * fires only while its thread runs, so it interrupts no sleep that has begun. The attacher picks
 * the signal and threads.
 */
#include "target/common/marks.h"
#include "target/common/sampling.h"
#include "wire/timer.h"

#include <signal.h>

enum { TICK_MS = 10, SECOND = 1000000000 };

static struct {
    int32_t tid;
    int id;
    bool exists;
} timers[CPU_THREADS];
static uint32_t slots_in_use;
static int signal_number;
static long period_ns;
static struct cpu_stream *stream;
static __typeof__(&sigaction) libc_sigaction;
static struct sigaction former_action; /* the default one, with any flags */

static void on_timer(int number, siginfo_t *info, void *context)
{
    uint64_t registers[MACHINE_REGISTERS];
    /*
     * A program that saves and restores us with signal() drops SA_SIGINFO, and then the arguments
     * may be anything. Real ones point into the kernel's frame, which begins with one of them.
     */
    void *frame = __builtin_dwarf_cfa();
    if (((void *)info != frame && context != frame) || info->si_signo != number ||
        info->si_code != SI_TIMER)
        return;
    struct stream_use use = stream_begin_use();
    if (!use.stream)
        return;
    machine_read_context(registers, context);
    sampling_add(registers, 0, 1 + (uint64_t)info->si_overrun);
    stream_end_use(use);
}

/* Returns the id of the thread, or a negative errno. */
static int arm(uint32_t slot, int32_t tid)
{
    enum { THREAD_RUNTIME_CLOCK = 6 };
    clockid_t clock = (clockid_t)(~(uint32_t)tid << 3 | THREAD_RUNTIME_CLOCK);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = signal_number};
    event._sigev_un._tid = tid;
    long result = SYSTEM_CALL(SYS_timer_create, clock, &event, &timers[slot].id);
    if (result < 0)
        return (int)result;
    timers[slot].exists = true;
    struct timespec period = {period_ns / SECOND, period_ns % SECOND};
    struct itimerspec schedule = {period, period};
    result = SYSTEM_CALL(SYS_timer_settime, timers[slot].id, 0, &schedule);
    return result < 0 ? (int)result : tid;
}

static void disarm(uint32_t slot)
{
    if (timers[slot].exists)
        SYSTEM_CALL(SYS_timer_delete, timers[slot].id);
    timers[slot].exists = false;
    timers[slot].tid = 0;
}

static bool handler_is_ours(int needed_flags)
{
    struct sigaction now;
    /* A child can be forked before the attach hook has looked the function up. */
    return libc_sigaction && libc_sigaction(signal_number, NULL, &now) == 0 &&
           now.sa_sigaction == on_timer && (now.sa_flags & needed_flags) == needed_flags;
}

static void follow_attacher(void)
{
    if (!handler_is_ours(SA_SIGINFO))
        stream->signal_lost = 1;
    uint32_t count = stream->slot_count;
    if (count > slots_in_use && count <= CPU_THREADS)
        slots_in_use = count;
    for (uint32_t slot = 0; slot < slots_in_use; slot++) {
        int32_t tid = stream->signal_lost ? 0 : stream->wanted[slot];
        if (tid == timers[slot].tid)
            continue;
        disarm(slot);
        timers[slot].tid = tid;
        stream->armed[slot] = tid ? arm(slot, tid) : 0;
    }
}

static void tick(void)
{
    follow_attacher();
    marks_add();
}

/* Ignoring a signal discards what is pending of it, which by default would kill the process. */
static void remove_handler(void)
{
    if (!handler_is_ours(0))
        return;
    if (signal_number != SIGURG)
        libc_sigaction(signal_number, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    libc_sigaction(signal_number, &former_action, NULL);
}

/* Timers are not inherited, and the child's own get the same ids. */
static void forget_timers(void)
{
    memset(timers, 0, slots_in_use * sizeof *timers);
}

static void in_forked_child(void)
{
    forget_timers();
    remove_handler();
}

int perch_tool_attach(const struct perch_tool_host *host)
{
    stream = tool_open(host, RING_BYTES_AT(*stream) + SMALLEST_RING_BYTES, in_forked_child);
    if (!stream)
        return 1;
    /* The fork may have run no handlers. */
    forget_timers();
    sampling_open(&stream->ring, stream, RING_BYTES_AT(*stream));
    marks_open();
    stream_publish();
    signal_number = (int)tool_number_option("signal");
    libc_sigaction = LIBC(sigaction);
    period_ns = (long)tool_number_option("period");
    tool_host->tick = tick;
    tool_host->tick_ms = TICK_MS;

    struct sigaction action = {.sa_sigaction = on_timer,
                               .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    /*
     * Another handler could longjmp away, and leave a record unfinished. That libc's own signals
     * are in the mask also tells the attacher that it is not the program's.
     */
    memset(&action.sa_mask, 0xff, sizeof action.sa_mask);
    if (libc_sigaction(signal_number, NULL, &former_action) == 0 &&
        former_action.sa_handler == SIG_DFL && libc_sigaction(signal_number, &action, NULL) == 0)
        return 0;
    tool_close();
    sampling_close();
    return tool_fail("the program has just taken the signal that perch chose; try again");
}

int perch_tool_detach(void)
{
    while (slots_in_use)
        disarm(--slots_in_use);
    /* A child would go on ignoring the signal. */
    tool_host->hold_forks();
    remove_handler();
    tool_host->allow_forks();
    marks_add();
    tool_close();
    sampling_close();
    return 0;
}
