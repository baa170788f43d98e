/* The thread that alone uses a live recording. The loop's thread sends it jobs, and never waits. */
#ifndef PERCH_COLLECT_WRITER_H
#define PERCH_COLLECT_WRITER_H

#include "collect/collector.h"

struct writer;

/* Called on the writer's thread after a periodic commit. */
typedef void writer_observer(void *context, struct recording *recording);

/* The recording is the writer's until writer_finish. */
MUST_CHECK perch_error *writer_start(struct writer **result, struct recording *recording,
                                     writer_observer *observer, void *context);

/* Accepts NULL. */
bool writer_is_caller(const struct writer *writer);

void writer_post(struct writer *writer, struct collector *collector, writer_job *job,
                 const void *bytes, size_t size);

/* Gives a collector its row, and from then on calls its `copy` and `save`. */
void writer_add(struct writer *writer, struct collector *collector);

/* Saves a collector for the last time, takes its verdict, and frees it. */
void writer_retire(struct writer *writer, struct collector *collector);

/* True while so many jobs wait that no more should be made. Sources then drop, and count. */
bool writer_is_swamped(const struct writer *writer);

/* Waits until all that was posted has been committed. */
MUST_CHECK perch_error *writer_flush(struct writer *writer);

/* Fails once the recording has. This and the next accept NULL. */
MUST_CHECK perch_error *writer_status(struct writer *writer);

struct verdicts {
    perch_error *first_bad;
    bool any_good;
};

/* Does the remaining jobs, and frees the writer. */
struct verdicts writer_finish(struct writer *writer);

#endif
