#include "threads/in_python.h"

void in_python_identify(const struct observer *observer, struct subject *subject)
{
    struct task_status status;
    if (observer->python && !subject->inner_id && procfs_status(subject->handle.tid, &status))
        subject->inner_id = status.inner_id;
}

struct python_capture in_python_capture(const struct observer *observer,
                                        const struct subject *subject, uint64_t futex,
                                        struct look *look)
{
    struct python_capture capture = {0};
    if (!observer->python || !subject->inner_id)
        return capture;
    python_refresh(observer->python);
    capture.frames = python_read_stack(observer->python, subject->inner_id);
    look->holds_gil = python_holds_gil(observer->python, subject->inner_id);
    /* One that has been woken waits on only if the GIL is still taken. */
    look->waits_for_gil = !look->holds_gil &&
                          python_is_gil(observer->python, futex, &capture.awaited_holder) &&
                          (look->blocked || capture.awaited_holder);
    return capture;
}

void in_python_complete(const struct observer *observer, const struct subject *subject,
                        const struct python_capture *capture, struct look *look)
{
    if (capture->frames)
        python_merge(observer->python, observer->store, capture->frames, capture->frames->size,
                     &look->stack);
    if (!look->waits_for_gil)
        return;
    /* The wait has a time-out, but only so that the waiter can ask for the GIL again. */
    struct wait_cause *cause = &look->cause;
    *cause = (struct wait_cause){.kind = "GIL", .call = "futex", .object = "the GIL"};
    if (capture->awaited_holder)
        cause->holder_tid = census_thread(&observer->observatory->census, subject->handle.tid,
                                          capture->awaited_holder, &cause->holder_pid);
}
