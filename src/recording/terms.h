/* The values of the format's enumerated columns. The file holds them as words. */
#ifndef PERCH_RECORDING_TERMS_H
#define PERCH_RECORDING_TERMS_H

#include <stddef.h>

enum language { LANGUAGE_NATIVE, LANGUAGE_PYTHON, LANGUAGE_JIT, LANGUAGE_KERNEL, LANGUAGES };

/* A source that does not look at states, such as cpu, leaves it at STATE_NONE. */
enum thread_state {
    STATE_NONE,
    STATE_RUNNING,
    STATE_READY,
    STATE_WAITING,
    STATE_GIL,
    STATE_STOPPED,
    STATES
};

/* The most that perch did to a process: read it, stop a thread, load a tool, or change code. */
enum force { FORCE_UNKNOWN, FORCE_READ, FORCE_STOP, FORCE_LOAD, FORCE_PATCH, FORCES };

enum process_end { END_NONE, END_EXIT, END_EXEC, ENDS };

/* No column holds this one: it is how the live view's table is sorted. */
enum row_order { ORDER_USUAL, ORDER_TOTAL, ORDER_COUNT, ORDER_NAME, ROW_ORDERS };

/* NULL stands for the values that say nothing. */
extern const char *const language_words[LANGUAGES],
    *const state_words[STATES], *const force_words[FORCES], *const end_words[ENDS];

/* The index of `word`, or 0 if it is NULL or none of them. */
unsigned term_of(const char *const *words, size_t count, const char *word);

#endif
