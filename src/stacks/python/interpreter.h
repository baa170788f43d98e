/* What the files of this folder know of one process. */
#ifndef PERCH_STACKS_PYTHON_INTERPRETER_H
#define PERCH_STACKS_PYTHON_INTERPRETER_H

#include "base/table.h"
#include "process/modules.h"
#include "process/page_cache.h"
#include "stacks/python/python.h"
#include "target/python/walker.h"

/* Views of another process. They show a page as it was when first read, until it is forgotten. */
struct remote_memory {
    struct python_memory memory;
    struct page_cache cache;
    size_t views_left; /* loops in loops over corrupt lists must end soon */
    unsigned char viewed[PYTHON_LARGEST_VIEW];
};

struct python_thread {
    uint64_t state, pthread;
    pid_t inner_tid;
};

struct python_gil {
    uint64_t address;
    pid_t holder;
};

struct python {
    struct process process;
    struct python_interpreter interpreter;
    struct remote_memory remote;
    struct range evaluator, cold_evaluator;
    uint64_t dict_type;
    int32_t tid_offset; /* in libc's struct for a thread; 0 if the thread's state is to be asked */
    char tool_option[sizeof "python=" + 2 * sizeof(struct python_interpreter)];

    struct python_thread *threads; /* one for each state, newest interpreter first */
    size_t thread_count;
    uint64_t threads_fingerprint, threads_listed_at, threads_checked_at;
    struct python_gil *gils;
    size_t gil_count;
    struct python_walker *walker;

    uint64_t active_threads; /* the dict threading._active */
    uint64_t modules_searched;
    struct table names; /* from an inner id to a string */

    struct table machinery; /* from a location's id to whether it is folded away */
    uint64_t stacks_merged, stacks_unreadable;
};

/* Fills in the members up to `tid_offset`. False leaves a note if the process has some Python. */
bool python_discover(struct python *python, const struct maps *maps, const struct modules *modules,
                     char **note);

void remote_memory_init(struct remote_memory *remote, const struct space *space,
                        const struct python_interpreter *interpreter);

/* Forgets what has been read. */
struct python_memory *python_fresh_memory(struct python *python);

/* Brings `threads` up to date. */
void python_list_threads(struct python *python);

void python_forget_names(struct python *python);

#endif
