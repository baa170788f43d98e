/* The loop's half of a sample's way: unwinding it, and sending the writer what is new. */
#ifndef PERCH_COLLECT_UNWINDING_H
#define PERCH_COLLECT_UNWINDING_H

#include "collect/collector.h"

/* What the processes of a run share: their files, and the stacks seen so far. */
struct known_code *known_code_new(void);
void known_code_free(struct known_code *code); /* after the writer has finished */

struct store *collector_store(const struct collector *collector);

/* Starts the process's address space afresh, and empty: at first, and after an exec. */
void collector_reset_space(struct collector *collector);
void collector_free_space(struct collector *collector);

/* The whole way of a sample, as a sample_handler whose context is the collector. */
void collector_take_sample(void *collector, struct raw_sample *sample);

/* ---- Its steps. The numbers are never 0, and hold for the whole run and every process. ---- */

/* Unwinds against `collector->space`, and keeps the result. */
uint64_t collector_unwind(struct collector *collector, const struct raw_sample *sample);

/* For a source that unwinds by itself. Any end but UNWIND_WHOLE is recorded as truncated. */
uint64_t collector_keep_stack(struct collector *collector, const struct native_stack *stack);
uint64_t collector_keep_location(struct collector *collector, const struct location *location);
uint64_t collector_keep_wait(struct collector *collector, const struct wait_reason *reason);

/* Records a sample with that stack. Its registers and memory are not used. */
void collector_count(struct collector *collector, uint64_t stack, const struct raw_sample *sample);

/* Records CPU time that no sample covers, under the name [unsampled]. */
void collector_count_unsampled(struct collector *collector, pid_t tid, uint64_t weight);

/* On the writer's thread: the recording's frame for a stack that was kept. */
int64_t collector_frame(const struct collector *collector, uint64_t stack);

/* The frames that collector_unwind has just found. */
const struct native_stack *collector_latest_stack(const struct collector *collector);

/* Of all that has been counted in this run, for any process. */
double collector_counted_weight(const struct collector *collector);

#endif
