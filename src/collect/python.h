/* What a collector does about a process's Python interpreter, whatever its source. */
#ifndef PERCH_COLLECT_PYTHON_H
#define PERCH_COLLECT_PYTHON_H

#include "stacks/python/python.h"

struct collector;

struct collector_python {
    struct python *interpreter; /* NULL if there is none that perch knows, or none is wanted */
    bool is_in_tool;            /* the tool adds the frames to its samples */
    char *note;                 /* why the stacks have no Python frames */
    uint64_t names_due_at;
    size_t threads_named;
};

/* Before the kind's `start`. */
void collector_find_python(struct collector *collector);

/* For the kind's `start`: the tool's option, or NULL if it is to add no Python frames. */
const char *collector_python_option(struct collector *collector);

/* For the kind's `start`: the stacks will have none, for this reason. */
void collector_forgo_python(struct collector *collector, const char *reason);

/* Gives the threads that the collector has met their Python names, if it is time to look again. */
void collector_name_python_threads(struct collector *collector);

/* After the last take: writes notes. */
void collector_finish_python(struct collector *collector);
void collector_free_python(struct collector *collector);

#endif
