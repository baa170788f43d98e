/* The calls that have not returned. */
#include "collect/trace/tracer.h"
#include "collect/wall/looks.h"

/* 0 for a thread that is running. */
static uint64_t waiting_stack_pointer(pid_t pid, pid_t tid)
{
    struct thread_handle thread = thread_open(pid, tid, false);
    struct kernel_entry entry;
    return thread_locate(&thread, &entry) == THREAD_BLOCKED ? entry.sp : 0;
}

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
                                                  struct trace_thread *thread, pid_t tid)
{
    const struct trace_frame *innermost = NULL;
    uint32_t depth = *(volatile uint32_t *)&thread->depth;
    uint64_t sp = waiting_stack_pointer(trace->base.pid, tid);
    for (struct trace_frame *frame = thread->frames;
         frame < thread->frames + MIN(depth, TRACE_DEPTH); frame++) {
        if (frame->place < sp ||
            is_overwritten(&trace->view, &trace->base.attachment->target.process, frame->place))
            frame->left = 1;
        innermost = frame->left ? innermost : frame;
    }
    return innermost;
}

/* The call may return meanwhile, so the stack counts only if the call is still on it. */
static void keep_stack(struct trace_collector *trace, struct observer *observer, pid_t tid,
                       const struct trace_frame *frame)
{
    const struct trace_view *view = &trace->view;
    struct subject subject = {.handle = thread_open(trace->base.pid, tid, false)};
    struct look look;
    if (!look_at_thread(observer, &subject, &look) || !look.stack.count ||
        look.stack.frames[0].sp > frame->place ||
        is_overwritten(view, &observer->process, frame->place))
        return;
    uint64_t now = machine_ticks();
    struct trace_event call = {.start = frame->start,
                               .ticks = now - MIN(frame->start, now),
                               .function =
                                   view->cells[frame->cell % view->cell_limit].function - 1};
    trace_keep_call(trace, tid, call, collector_keep_stack(&trace->base, &look.stack), false);
}

void trace_examine_in_flight(struct collector *collector)
{
    struct trace_collector *trace = (struct trace_collector *)collector;
    struct observatory observatory = {0};
    struct observer observer = {.observatory = &observatory,
                                .process = collector->attachment->target.process};
    /* The collector's own space is still at the time of the ring's next sample. */
    if (settings_of(trace)->slower_than_ns && collector->end == END_NONE) {
        observer.space = address_space_new(collector_store(collector), collector->pid);
        address_space_read(observer.space);
    }
    uint32_t claimed = trace->view.stream->thread_count;
    for (uint32_t i = 0; i < MIN(claimed, trace->view.thread_limit); i++) {
        struct trace_thread *thread = &trace->view.threads[i];
        pid_t tid = thread->depth ? collector_thread(collector, thread->tid, true) : 0;
        const struct trace_frame *innermost = tid ? mark_ended_calls(trace, thread, tid) : NULL;
        if (innermost && observer.space)
            keep_stack(trace, &observer, tid, innermost);
    }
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
    bool ended = !error_discard(process_check(&trace->base.attachment->target.process));
    recording_clear_in_flight(trace->base.recording, trace->base.process);
    uint32_t claimed = stream->thread_count;
    for (uint32_t i = 0; i < MIN(claimed, trace->view.thread_limit); i++)
        save_thread(trace, &trace->view.threads[i], ended);
}
