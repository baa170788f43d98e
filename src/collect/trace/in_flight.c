/* The calls that have not returned. */
#include "collect/trace/tracer.h"
#include "collect/wall/looks.h"

/* A younger call would not be taken for a stall, so it is not worth a stop. */
#define WORTH_A_STOP (10 * MILLISECOND)

/* Where a call pushes its return address, that of a traced call is a thunk's until it ends. */
static bool is_overwritten(const struct trace_view *view, const struct process *process,
                           uint64_t place)
{
    uint64_t word;
    return MACHINE_CALL_PUSHES &&
           space_read(&process->space, place - sizeof word, &word, sizeof word) &&
           word - view->stream->thunks >= (uint64_t)TRACE_SITES * THUNK_SIZE;
}

/* An exception or a longjmp ends a call unseen. Returns the innermost that goes on, or NULL. */
static const struct trace_frame *mark_ended_calls(struct trace_collector *trace,
                                                  struct trace_thread *thread, uint64_t sp)
{
    const struct trace_frame *innermost = NULL;
    uint32_t depth = *(volatile uint32_t *)&thread->depth;
    for (struct trace_frame *frame = thread->frames;
         frame < thread->frames + MIN(depth, TRACE_DEPTH); frame++) {
        if (frame->place < sp ||
            is_overwritten(&trace->view, collector_process(&trace->base), frame->place))
            frame->left = 1;
        innermost = frame->left ? innermost : frame;
    }
    return innermost;
}

static uint64_t age_of(const struct trace_frame *frame)
{
    uint64_t now = machine_ticks();
    return now - MIN(frame->start, now);
}

/* The collector's own space is still at the time of the ring's next sample. */
static bool look_now(struct trace_collector *trace, struct observer *observer,
                     struct subject *subject, struct look *look)
{
    if (!observer->space) {
        observer->space = address_space_new(collector_store(&trace->base), trace->base.pid);
        address_space_read(observer->space);
    }
    return look_at_thread(observer, subject, look) && look->stack.count;
}

static void examine_thread(struct trace_collector *trace, struct observer *observer,
                           struct trace_thread *thread)
{
    pid_t tid = collector_thread(&trace->base, thread->tid, true);
    struct subject subject = {.handle = thread_open(trace->base.pid, tid, false)};
    struct kernel_entry entry;
    bool waits = thread_locate(&subject.handle, &entry) == THREAD_BLOCKED;
    const struct trace_frame *call = mark_ended_calls(trace, thread, waits ? entry.sp : 0);
    bool wants_stack = settings_of(trace)->slower_than_ns;
    bool is_old = (double)age_of(thread->frames) * measure_ns_per_tick(trace) > WORTH_A_STOP;
    struct look look;
    if (!call || !(wants_stack || (is_old && !waits)) ||
        !look_now(trace, observer, &subject, &look))
        return;
    call = mark_ended_calls(trace, thread, look.stack.frames[0].sp);
    if (!call || !wants_stack)
        return;
    struct trace_event event = {
        .start = call->start,
        .ticks = age_of(call),
        .function = trace->view.cells[call->cell % trace->view.cell_limit].function - 1};
    trace_keep_call(trace, tid, event, collector_keep_stack(&trace->base, &look.stack), false);
}

void trace_examine_in_flight(struct collector *collector)
{
    struct trace_collector *trace = (struct trace_collector *)collector;
    struct observatory observatory = {0};
    struct observer observer = {.observatory = &observatory,
                                .process = *collector_process(collector)};
    uint32_t claimed = collector->end == END_NONE ? trace->view.stream->thread_count : 0;
    for (uint32_t i = 0; i < MIN(claimed, trace->view.thread_limit); i++)
        if (trace->view.threads[i].depth)
            examine_thread(trace, &observer, &trace->view.threads[i]);
    report_force(collector, &observer);
    if (observer.space)
        address_space_free(observer.space);
    observatory_free(&observatory);
}

static void save_thread(struct trace_collector *trace, const struct trace_thread *thread,
                        bool ended)
{
    uint32_t claimed = thread->depth;
    pid_t tid = claimed ? collector_thread(&trace->base, thread->tid, true) : 0;
    struct task_stat stat;
    /* A thread that was cancelled inside a call has left its frames behind. */
    if (!tid || (!ended && !procfs_stat(tid, &stat)))
        return;
    int64_t depth = 0;
    for (uint32_t i = 0; i < MIN(claimed, TRACE_DEPTH); i++) {
        struct trace_frame frame = thread->frames[i];
        if (!frame.left)
            recording_add_in_flight(trace->base.recording, trace->base.process, tid, depth++,
                                    trace_function_of_cell(trace, frame.cell),
                                    ticks_to_unix_time(trace, frame.start));
    }
}

void trace_save_in_flight(struct trace_collector *trace)
{
    const struct trace_stream *stream = trace->view.stream;
    bool ended = trace->base.origin
                     ? trace->base.end != END_NONE
                     : !error_discard(process_check(collector_process(&trace->base)));
    recording_clear_in_flight(trace->base.recording, trace->base.process);
    uint32_t claimed = stream->thread_count;
    for (uint32_t i = 0; i < MIN(claimed, trace->view.thread_limit); i++)
        save_thread(trace, &trace->view.threads[i], ended);
}
