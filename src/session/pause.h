/* Holding one thread still for a moment, only to read it. Nothing runs on it, and nothing is
 * loaded. */
#ifndef PERCH_SESSION_PAUSE_H
#define PERCH_SESSION_PAUSE_H

#include "session/tracee.h"

struct pause {
    /* Both run on the tracer's thread. The first is the last chance to leave the thread alone. */
    bool (*is_wanted)(void *context);
    void (*read)(void *context, const struct tracee *tracee);
    void *context;

    bool happened;
    uint64_t held_ns;
};

/* Gives up after a second if the thread does not stop. PERCH_ERROR_BUSY if it has a tracer. */
MUST_CHECK perch_error *pause_thread(const struct process *process, pid_t tid, struct pause *pause);

#endif
