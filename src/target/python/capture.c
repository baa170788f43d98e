/* Finds the calling thread's state, and walks it. */
#include "target/python/python.h"

#include "target/common/tool.h"
#include "target/python/own_memory.h"
#include "target/python/walker.h"

enum { WORKSPACES = 256, HINT_BITS = 10, LONGEST_SEARCH = 32 << 10 };

/* A signal handler may have little stack, so a walk borrows one of these. Few are ever touched. */
struct workspace {
    struct own_memory own;
    struct python_walker walker;
};

enum use { CLOSED, FREE, BUSY };

static struct workspace *workspaces;
static _Atomic unsigned char uses[WORKSPACES];
static _Atomic bool is_on;

/* Where each thread last found its state. */
static struct hint {
    _Atomic uintptr_t self, thread;
} hints[1 << HINT_BITS];

static bool change_use(size_t index, unsigned char from, unsigned char to)
{
    return uses[index] == from && atomic_compare_exchange_strong(&uses[index], &from, to);
}

void python_begin(void)
{
    is_on = false;
    if (!python_learn_interpreter())
        return;
    if (!workspaces)
        workspaces = system_map(NULL, WORKSPACES * sizeof *workspaces);
    for (size_t i = 0; workspaces && i < WORKSPACES; i++)
        change_use(i, CLOSED, FREE);
    is_on = true;
}

/* If a thread is still at work, the memory stays for the next attach. */
void python_end(void)
{
    is_on = false;
    bool all_closed = true;
    for (size_t i = 0; i < WORKSPACES; i++)
        all_closed &= change_use(i, FREE, CLOSED) || uses[i] == CLOSED;
    if (all_closed && workspaces) {
        system_unmap(workspaces, WORKSPACES * sizeof *workspaces);
        workspaces = NULL;
    }
}

/* A thread that runs Python has return addresses into the interpreter on its stack. */
static bool may_run_python(uintptr_t stack, size_t size)
{
    uint64_t start = python_own_interpreter.code_start, end = python_own_interpreter.code_end;
    if (size > LONGEST_SEARCH)
        return true;
    for (size_t at = 0; at + 8 <= size; at += 8)
        if ((python_word_in((const unsigned char *)stack + at) & MACHINE_ADDRESS_MASK) - start <
            end - start)
            return true;
    return false;
}

static bool walk_if_own(struct workspace *workspace, uint64_t thread)
{
    return python_word(&workspace->own.memory, thread, python_own_interpreter.layout.thread_id) ==
               tool_thread_self() &&
           python_walk(&workspace->walker, thread);
}

static const struct python_stack *walk_hinted(struct workspace *workspace, uint64_t thread)
{
    struct python_memory *memory = &workspace->own.memory;
    uint64_t interpreter = python_first_interpreter(memory);
    python_walk_begin(&workspace->walker, memory);
    if (!interpreter ||
        python_word(memory, interpreter, python_own_interpreter.layout.interpreter_next) ||
        !walk_if_own(workspace, thread))
        return NULL;
    const struct python_stack *frames = python_walk_end(&workspace->walker);
    /* The state may have been freed, and its memory used for something else. */
    return frames->flags & (PYTHON_UNREADABLE | PYTHON_ENTERING) ? NULL : frames;
}

static const struct python_stack *walk_listed(struct workspace *workspace, struct hint *hint)
{
    python_walk_begin(&workspace->walker, &workspace->own.memory);
    hint->self = 0;
    for (struct python_threads place = {0}; python_next_thread(&workspace->own.memory, &place);) {
        if (walk_if_own(workspace, place.thread)) {
            hint->thread = place.thread;
            hint->self = tool_thread_self();
        }
    }
    return python_walk_end(&workspace->walker);
}

const struct python_stack *python_capture(uintptr_t stack, uintptr_t stack_size)
{
    static const struct python_stack no_workspace = {sizeof no_workspace, 0, PYTHON_UNREADABLE};
    if (!is_on)
        return NULL;
    struct hint *hint = &hints[spread_bits(tool_thread_self(), HINT_BITS)];
    bool has_hint = hint->self == tool_thread_self();
    if (!has_hint && !may_run_python(stack, stack_size))
        return NULL;
    size_t index = 0;
    while (index < WORKSPACES && !change_use(index, FREE, BUSY))
        index++;
    if (index == WORKSPACES)
        return &no_workspace;
    struct workspace *workspace = &workspaces[index];
    own_memory_init(&workspace->own);
    const struct python_stack *frames = has_hint ? walk_hinted(workspace, hint->thread) : NULL;
    if (!frames)
        frames = walk_listed(workspace, hint);
    if (!frames)
        uses[index] = FREE;
    return frames;
}

void python_release(const struct python_stack *frames)
{
    size_t index = ((uintptr_t)frames - (uintptr_t)workspaces) / sizeof *workspaces;
    if (index < WORKSPACES)
        uses[index] = FREE;
}
