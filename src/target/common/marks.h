/* The marks that date a ring's records, and list the loader's modules. For the agent's thread. */
#ifndef PERCH_TARGET_COMMON_MARKS_H
#define PERCH_TARGET_COMMON_MARKS_H

#pragma GCC visibility push(hidden)

/* After sampling_open. Adds the first mark. */
void marks_open(void);

/* Adds one, unless nothing has happened since the last. If the ring is full, the next call does. */
void marks_add(void);

#pragma GCC visibility pop

#endif
