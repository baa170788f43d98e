#include "collect/wall/looks.h"

uint64_t keep_no_stack(struct collector *collector)
{
    struct native_stack stack;
    stack.count = 1;
    stack.end = UNWIND_WHOLE;
    stack.frames[0] = (struct native_frame){.location = store_unknown(collector_store(collector))};
    return collector_keep_stack(collector, &stack);
}

static const char *halt_of(const struct look *look)
{
    if (look->label.state == 'T')
        return "stopped";
    if (look->label.state == 't')
        return "held by a tracer";
    return look->is_frozen ? "frozen" : NULL;
}

struct kept_look keep_look(struct collector *collector, const struct subject *subject,
                           const struct look *look, bool with_kernel_frames)
{
    const char *halt = look->blocked ? halt_of(look) : NULL;
    struct kept_look kept = {.stack = look->stack.count
                                          ? collector_keep_stack(collector, &look->stack)
                                          : keep_no_stack(collector),
                             .state = halt                  ? STATE_STOPPED
                                      : look->waits_for_gil ? STATE_GIL
                                      : look->blocked       ? STATE_WAITING
                                                            : STATE_RUNNING,
                             .holds_gil = look->holds_gil};
    if (kept.state == STATE_RUNNING && !look->remark)
        return kept;

    const struct wait_cause *cause = &look->cause;
    bool uninterruptible = look->label.state == 'D' && !halt;
    char kernel[1024] = "", remark[256];
    if (look->blocked && (with_kernel_frames || uninterruptible))
        thread_read_kernel_frames(&subject->handle, kernel, sizeof kernel);
    if (kernel[0] && !thread_has_not_run(&subject->handle, &look->clock))
        kernel[0] = '\0';
    const char *condition = uninterruptible ? "uninterruptible (state D)" : halt;
    snprintf(remark, sizeof remark, "%s%s%s", condition ? condition : "",
             condition && look->remark ? "; " : "", look->remark ? look->remark : "");
    bool has_faulted = uninterruptible && look->entry.call == NO_CALL;
    struct wait_reason reason = {.call = cause->call[0] ? cause->call : NULL,
                                 .kind = has_faulted ? "page fault" : cause->kind,
                                 .object = cause->object[0] ? cause->object : NULL,
                                 .address = cause->address,
                                 .holder_pid = cause->holder_pid,
                                 .holder_tid = cause->holder_tid,
                                 .timed = cause->timed,
                                 .kernel_stack = kernel[0] ? kernel : NULL,
                                 .remark = remark[0] ? remark : NULL};
    kept.wait = collector_keep_wait(collector, &reason);
    return kept;
}

void count_look(struct collector *collector, const struct kept_look *kept,
                struct raw_sample *sample)
{
    sample->state = kept->state;
    sample->wait = kept->wait;
    sample->holds_gil = kept->holds_gil;
    collector_count(collector, kept->stack, sample);
}

void name_subject(struct collector *collector, const struct subject *subject, const char *name)
{
    /* Once the collector has met a thread, it keeps the Python name up to date. */
    if (collector->python.interpreter)
        collector_thread(collector, subject->handle.tid, false);
    if (!python_thread_name(collector->python.interpreter, subject->inner_id))
        collector_name_thread(collector, subject->handle.tid, name);
}

void equip_observer(const struct collector *collector, struct observer *observer)
{
    observer->space = collector->space;
    observer->store = collector_store(collector);
    observer->python = collector->python.interpreter;
}

void report_force(struct collector *collector, const struct observer *observer)
{
    if (!observer->longest_pause_ns)
        return;
    collector->force = MAX(collector->force, FORCE_STOP);
    collector->pause_ns = MAX(collector->pause_ns, observer->longest_pause_ns);
}
