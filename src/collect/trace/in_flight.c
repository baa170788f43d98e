/* The calls that have not returned. */
#include "collect/trace/tracer.h"

/* The last two words of the file are the stack pointer and pc. It has none for a running thread. */
static uint64_t waiting_stack_pointer(pid_t tid)
{
    char line[256];
    char *end =
        procfs_read_line(line, sizeof line, "/proc/%d/syscall", tid) ? strrchr(line, ' ') : NULL;
    if (!end)
        return 0;
    *end = '\0';
    const char *word = strrchr(line, ' ');
    return word ? strtoull(word, NULL, 16) : 0;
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
    uint64_t sp = waiting_stack_pointer(tid);
    for (struct trace_frame *frame = thread->frames;
         frame < thread->frames + MIN(depth, TRACE_DEPTH); frame++) {
        if (frame->place < sp ||
            is_overwritten(&trace->view, &trace->base.attachment->target.process, frame->place))
            frame->left = 1;
        innermost = frame->left ? innermost : frame;
    }
    return innermost;
}

void trace_examine_in_flight(struct collector *collector)
{
    struct trace_collector *trace = (struct trace_collector *)collector;
    uint32_t claimed = trace->view.stream->thread_count;
    for (uint32_t i = 0; i < MIN(claimed, trace->view.thread_limit); i++) {
        struct trace_thread *thread = &trace->view.threads[i];
        if (thread->depth)
            mark_ended_calls(trace, thread, collector_thread(&trace->base, thread->tid, true));
    }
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
