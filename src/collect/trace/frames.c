#include "collect/trace/frames.h"

/* The last two words of the file are the stack pointer and pc. It has none for a running thread. */
static uint64_t waiting_stack_pointer(const struct process *process, pid_t inner_tid)
{
    struct task_status status;
    bool same_id = procfs_status(inner_tid, &status) && status.process == process->pid &&
                   status.inner_id == inner_tid;
    pid_t tid = same_id ? inner_tid : procfs_thread_by_inner_id(process->pid, inner_tid);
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

void trace_frames_mark_left(const struct trace_view *view, const struct process *process)
{
    uint32_t thread_count = view->stream->thread_count;
    for (uint32_t i = 0; i < MIN(thread_count, view->thread_limit); i++) {
        struct trace_thread *thread = &view->threads[i];
        uint32_t depth = *(volatile uint32_t *)&thread->depth;
        uint64_t sp = depth ? waiting_stack_pointer(process, thread->tid) : 0;
        for (uint32_t k = 0; k < MIN(depth, TRACE_DEPTH); k++) {
            struct trace_frame *frame = &thread->frames[k];
            if (!frame->left && (frame->place < sp || is_overwritten(view, process, frame->place)))
                frame->left = 1;
        }
    }
}
