/* What the two sources share: from a look to what the recording keeps of it. */
#ifndef PERCH_COLLECT_WALL_LOOKS_H
#define PERCH_COLLECT_WALL_LOOKS_H

#include "collect/unwinding.h"
#include "threads/look.h"

struct kept_look {
    uint64_t stack, wait;
    enum thread_state state;
    bool holds_gil;
};

struct kept_look keep_look(struct collector *collector, const struct subject *subject,
                           const struct look *look, bool with_kernel_frames);

/* The stack of a thread of which nothing is known. */
uint64_t keep_no_stack(struct collector *collector);

void count_look(struct collector *collector, const struct kept_look *kept,
                struct raw_sample *sample);

/* Gives a thread the kernel's name for it, unless it has a Python name. */
void name_subject(struct collector *collector, const struct subject *subject, const char *name);

/* Hands the observer what the collector knows of the program. */
void equip_observer(const struct collector *collector, struct observer *observer);

/* Lets the recording say how much force the looks have taken. */
void report_force(struct collector *collector, const struct observer *observer);

#endif
