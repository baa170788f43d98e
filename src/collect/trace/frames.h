/* Telling a call that is in flight from one that an exception or a longjmp has ended unseen. */
#ifndef PERCH_COLLECT_TRACE_FRAMES_H
#define PERCH_COLLECT_TRACE_FRAMES_H

#include "process/process.h"
#include "wire/trace.h"

/* Marks the frames that the threads' stacks show to be over. The stream must be closed. */
void trace_frames_mark_left(const struct trace_view *view, const struct process *process);

#endif
