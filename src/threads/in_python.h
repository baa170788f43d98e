/* The part of a look that concerns a Python interpreter. It does nothing where there is none. */
#ifndef PERCH_THREADS_IN_PYTHON_H
#define PERCH_THREADS_IN_PYTHON_H

#include "threads/look.h"

/* What is read while the thread stands still. */
struct python_capture {
    const struct python_stack *frames;
    pid_t awaited_holder; /* of the GIL, as the target knows it */
};

/* `futex` is the one that the thread waits on, or 0. Sets what the look says of the GIL. */
struct python_capture in_python_capture(const struct observer *observer,
                                        const struct subject *subject, uint64_t futex,
                                        struct look *look);

/* Once the look has its native stack and its cause. */
void in_python_complete(const struct observer *observer, const struct subject *subject,
                        const struct python_capture *capture, struct look *look);

/* Learns the subject's inner id. Call it before a stop, which it would make longer. */
void in_python_identify(const struct observer *observer, struct subject *subject);

#endif
