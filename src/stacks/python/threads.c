/* The interpreter's threads, their frames and the GIL, read from outside. */
#include "base/wait.h"
#include "stacks/python/interpreter.h"

#include <pthread.h>

enum { MOST_INTERPRETERS = 1024 };

static struct python_thread read_thread(struct python *python, uint64_t state)
{
    struct python_memory *memory = &python->remote.memory;
    const struct python_layout *layout = &python->interpreter.layout;
    uint64_t pthread = python_word(memory, state, layout->thread_id);
    return (struct python_thread){state, pthread,
                                  python->tid_offset
                                      ? python_int(memory, pthread, python->tid_offset)
                                      : python_int(memory, state, layout->thread_native_id)};
}

static uint64_t next_interpreter(struct python *python, uint64_t interpreter, size_t *steps)
{
    struct python_memory *memory = &python->remote.memory;
    if (++*steps > MOST_INTERPRETERS)
        return 0;
    return interpreter
               ? python_word(memory, interpreter, python->interpreter.layout.interpreter_next)
               : python_first_interpreter(memory);
}

/* A new state goes to the head of its list. */
static uint64_t fingerprint_heads(struct python *python)
{
    uint64_t hash = 1, interpreter = 0;
    for (size_t steps = 0; (interpreter = next_interpreter(python, interpreter, &steps));) {
        struct python_thread head =
            read_thread(python, python_word(&python->remote.memory, interpreter,
                                            python->interpreter.layout.interpreter_threads));
        hash = python_mix(python_mix(hash, head.state), (uint64_t)head.inner_tid);
    }
    return hash;
}

static void list_threads(struct python *python)
{
    struct table seen = {0};
    python->threads_fingerprint = fingerprint_heads(python);
    python->threads_listed_at = now_ns();
    python->thread_count = 0;
    for (struct python_threads place = {0}; python_next_thread(&python->remote.memory, &place);) {
        struct python_thread thread = read_thread(python, place.thread);
        *MUST_APPEND(python->threads, python->thread_count) = thread;
        /* Until its thread starts, a state has no id or its creator's. So look again next time. */
        uint64_t key = table_key(place.interpreter, thread.pthread);
        if (!thread.pthread || table_add(&seen, key)->value++)
            python->threads_fingerprint = 0;
    }
    table_free(&seen);
}

/* The list can change while it is read, so even one that looks the same is not kept for long. */
void python_list_threads(struct python *python)
{
    uint64_t age = now_ns() - python->threads_listed_at;
    bool was_unsettled = !python->threads_fingerprint && python->threads_listed_at;
    if (was_unsettled
            ? age > python->thread_count * 20 * MICROSECOND
            : age > SECOND / 2 || fingerprint_heads(python) != python->threads_fingerprint)
        list_threads(python);
}

bool python_has_thread(struct python *python, pid_t inner_tid)
{
    if (!python || !inner_tid)
        return false;
    /* This is asked for each running thread in each round. */
    if (now_ns() - python->threads_checked_at > 2 * MILLISECOND) {
        python_fresh_memory(python);
        python_list_threads(python);
        python->threads_checked_at = now_ns();
    }
    for (size_t i = 0; i < python->thread_count; i++)
        if (python->threads[i].inner_tid == inner_tid)
            return true;
    return false;
}

static void add_gil(struct python *python, uint64_t gil)
{
    struct python_memory *memory = &python->remote.memory;
    const struct python_layout *layout = &python->interpreter.layout;
    uint64_t holder = python_int(memory, gil, layout->gil_locked) == 1
                          ? python_word(memory, gil, layout->gil_holder)
                          : 0;
    if (gil)
        *MUST_APPEND(python->gils, python->gil_count) =
            (struct python_gil){gil, read_thread(python, holder).inner_tid};
}

void python_refresh(struct python *python)
{
    if (!python)
        return;
    struct python_memory *memory = python_fresh_memory(python);
    const struct python_layout *layout = &python->interpreter.layout;
    python->gil_count = 0;
    if (layout->runtime_gil) {
        add_gil(python, python->interpreter.runtime + layout->runtime_gil);
        return;
    }
    uint64_t interpreter = 0;
    for (size_t steps = 0; (interpreter = next_interpreter(python, interpreter, &steps));)
        add_gil(python, python_word(memory, interpreter, layout->interpreter_gil));
}

bool python_holds_gil(const struct python *python, pid_t inner_tid)
{
    for (size_t i = 0; python && i < python->gil_count; i++)
        if (inner_tid && python->gils[i].holder == inner_tid)
            return true;
    return false;
}

/* A GIL ends with two conditions and their mutexes. The second pair is for handing it over. */
bool python_is_gil(const struct python *python, uint64_t futex, pid_t *holder)
{
    for (size_t i = 0; python && i < python->gil_count; i++) {
        uint64_t start = python->gils[i].address + python->interpreter.layout.gil_condition;
        if (futex - start < 2 * (sizeof(pthread_cond_t) + sizeof(pthread_mutex_t))) {
            *holder = python->gils[i].holder;
            return true;
        }
    }
    return false;
}

static const struct python_stack *walk_states(struct python *python, pid_t inner_tid)
{
    python_walk_begin(python->walker, &python->remote.memory);
    for (size_t i = 0; i < python->thread_count; i++) {
        const struct python_thread *thread = &python->threads[i];
        if (thread->inner_tid == inner_tid &&
            read_thread(python, thread->state).inner_tid == inner_tid)
            python_walk(python->walker, thread->state);
    }
    return python_walk_end(python->walker);
}

const struct python_stack *python_read_stack(struct python *python, pid_t inner_tid)
{
    if (!python)
        return NULL;
    if (!python->walker)
        python->walker = must_have(calloc(1, sizeof *python->walker));
    if (!python_first_interpreter(python_fresh_memory(python)))
        return NULL;
    const struct python_stack *frames = walk_states(python, inner_tid);
    if (frames && frames->count && python->gil_count <= 1)
        return frames;
    python_list_threads(python);
    return walk_states(python, inner_tid);
}
