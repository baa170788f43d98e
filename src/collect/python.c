#include "collect/python.h"

#include "collect/collector.h"

void collector_find_python(struct collector *collector)
{
    if (collector->kind->unwinds && !collector->setup->no_python)
        collector->python.interpreter = python_open(collector->pid, &collector->python.note);
}

void collector_forgo_python(struct collector *collector, const char *reason)
{
    struct collector_python *python = &collector->python;
    python->is_in_tool = false;
    if (python->interpreter && !python->note &&
        asprintf(&python->note, "stacks have no Python frames: %s", reason) < 0)
        python->note = NULL;
}

const char *collector_python_option(struct collector *collector)
{
    struct collector_python *python = &collector->python;
    const char *obstacle = python_tool_obstacle(python->interpreter);
    if (obstacle)
        collector_forgo_python(collector, obstacle);
    python->is_in_tool = python->interpreter && !obstacle;
    return python->is_in_tool ? python_tool_option(python->interpreter) : NULL;
}

static const char *name_of(void *interpreter, pid_t inner_tid)
{
    return python_thread_name(interpreter, inner_tid);
}

/* A new thread may not live long. Otherwise it looks for new names with a hundredth of its time. */
void collector_name_python_threads(struct collector *collector)
{
    struct collector_python *python = &collector->python;
    uint64_t start = python->interpreter ? now_ns() : 0;
    if (!start ||
        (start < python->names_due_at && python->threads_named == collector->threads->ids.count))
        return;
    python_refresh_names(python->interpreter);
    collector_rename_threads(collector, name_of, python->interpreter);
    python->threads_named = collector->threads->ids.count;
    python->names_due_at = start + MAX(100 * MILLISECOND, (now_ns() - start) * 100);
}

void collector_finish_python(struct collector *collector)
{
    collector->python.names_due_at = 0;
    collector_name_python_threads(collector);
    AUTO_FREE char *losses = python_describe_losses(collector->python.interpreter);
    if (collector->python.note)
        collector_note(collector, "%s", collector->python.note);
    if (losses)
        collector_note(collector, "%s", losses);
}

void collector_free_python(struct collector *collector)
{
    python_close(collector->python.interpreter);
    free(collector->python.note);
    collector->python = (struct collector_python){0};
}
