/*
 * Python calls its allocators through tables of functions. PyMem_SetAllocator would take a lock,
 * and could undo a change that tracemalloc makes at the same moment. So each pointer is swapped by
 * itself, in every copy of the table. That puts the hooks beneath tracemalloc and the debug hooks,
 * which keep such copies, and lets those come and go meanwhile.
 */
#include "target/heap/python_objects.h"

#include "target/heap/python_hooks.h"
#include "target/hooks/library.h"
#include "target/python/own_memory.h"
#include "target/python/walker.h"

/* PyMemAllocatorEx, and the struct in which the debug hooks keep the one that they wrap. */
struct allocator {
    uintptr_t context;
    _Atomic uintptr_t functions[PYTHON_FUNCTIONS];
};

struct debug_allocator {
    uintptr_t letter;
    struct allocator wrapped;
};

/* The light hooks take a block of over 512 bytes for each sample. */
enum { LEAST_INTERVAL_FOR_LIGHT_HOOKS = 64 << 10 };

static enum { NO_HOOKS, FULL_HOOKS, LIGHT_HOOKS } chosen;
static const struct debug_allocator *debug_table;
static bool has_debug_hooks, allows_light_hooks, was_running;
static bool has_seen_it_run; /* at any attach */

/* Tables that have hooks. A restart of the interpreter resets them, between any two ticks. */
static uintptr_t hooked_tables[16];
static size_t hooked_count;

static const struct library *module_around(uint64_t address)
{
    for (size_t i = 0; i < libraries.count; i++)
        if (library_spans(&libraries.items[i], (const void *)address))
            return &libraries.items[i];
    return NULL;
}

/* NULL if the list has none there: once Python is unloaded, its addresses go to anything. */
static const struct library *interpreters_module(void)
{
    return module_around(python_own_interpreter.runtime);
}

static void run_if_loaded(void *work)
{
    const struct library *module = interpreters_module();
    if (module && module->present && python_own_interpreter.data_start >= module->start &&
        python_own_interpreter.data_end <= module->end + libraries.page_size)
        ((void (*)(void))work)();
}

/* Calls `visit` for each word of the interpreter's variables, with `size` readable bytes there. */
static void search_data(size_t size, void (*visit)(void *place))
{
    struct own_memory own;
    own_memory_init(&own);
    uintptr_t start = (python_own_interpreter.data_start + 7) / 8 * 8;
    for (uintptr_t at = start; at + size <= python_own_interpreter.data_end; at += 8)
        if (own.memory.view(&own.memory, at, size))
            visit((void *)at);
}

static bool is_pythons_own(const struct allocator *allocator)
{
    bool all = !allocator->context;
    for (int i = 0; i < PYTHON_FUNCTIONS; i++)
        all &= allocator->functions[i] >= python_own_interpreter.code_start &&
               allocator->functions[i] < python_own_interpreter.code_end;
    return all;
}

/* The debug hooks' table is marked by letters. */
static void find_debug_table(void *place)
{
    const struct debug_allocator *debug = place;
    if (debug[PYTHON_RAW].letter == 'r' && debug[PYTHON_MEMORY].letter == 'm' &&
        debug[PYTHON_OBJECTS].letter == 'o')
        debug_table = debug;
}

/* While they are on, an entry of that table is the context of each allocator. */
static void find_debug_hooks(void *place)
{
    const struct allocator *allocator = place;
    has_debug_hooks |= allocator->context == (uintptr_t)&debug_table[PYTHON_OBJECTS];
}

/*
 * The debug hooks' table has the allocators beneath those, or else the default ones. Only
 * PYTHONMALLOC=mimalloc brings others, at the start, and then the table in use, which lies just
 * before that one, tells. Nothing else may replace what is known: a forked child still has our
 * hooks, and so may code that has wrapped them, and they must go on leading to the same allocator.
 * Where Python is linked into the program, such a wrapper looks like one of Python's own functions.
 */
static void learn_originals(int domain)
{
    const struct allocator *in_use = (const struct allocator *)debug_table - PYTHON_DOMAINS;
    const struct allocator *source = &debug_table[domain].wrapped;
    bool may_be_mimalloc = python_own_interpreter.layout.minor >= 13 && !has_seen_it_run &&
                           tool_number_option("python-mimalloc");
    if (may_be_mimalloc && (uintptr_t)in_use >= python_own_interpreter.data_start &&
        is_pythons_own(&in_use[domain]))
        source = &in_use[domain];
    else if (python_originals[domain][PYTHON_MALLOC] && !(may_be_mimalloc && has_debug_hooks))
        return;
    for (int i = 0; i < PYTHON_FUNCTIONS && is_pythons_own(source); i++)
        python_originals[domain][i] = (python_function *)source->functions[i];
}

static bool is_ours(int domain, int function, uintptr_t value)
{
    return value &&
           (value == (uintptr_t)python_originals[domain][function] ||
            value == (uintptr_t)python_full_hooks[domain][function] ||
            (domain == PYTHON_OBJECTS && value == (uintptr_t)python_light_hooks[function]));
}

static bool is_table_of(int domain, const struct allocator *allocator)
{
    bool all = !allocator->context && python_originals[domain][PYTHON_MALLOC] !=
                                          python_originals[PYTHON_RAW][PYTHON_MALLOC];
    for (int i = 0; all && i < PYTHON_FUNCTIONS; i++)
        all = is_ours(domain, i, allocator->functions[i]);
    return all;
}

static void set_functions(void *place)
{
    struct allocator *allocator = place;
    int domain = is_table_of(PYTHON_OBJECTS, allocator)  ? PYTHON_OBJECTS
                 : is_table_of(PYTHON_MEMORY, allocator) ? PYTHON_MEMORY
                                                         : PYTHON_RAW;
    if (domain != PYTHON_RAW && hooked_count < COUNT_OF(hooked_tables))
        hooked_tables[hooked_count++] = (uintptr_t)allocator;
    for (int i = 0; domain != PYTHON_RAW && i < PYTHON_FUNCTIONS; i++) {
        python_function *hook = chosen == FULL_HOOKS    ? python_full_hooks[domain][i]
                                : chosen == LIGHT_HOOKS ? python_light_hooks[i]
                                                        : NULL;
        uintptr_t now = allocator->functions[i];
        if (is_ours(domain, i, now) && system_can_write(&allocator->functions[i]))
            atomic_compare_exchange_strong(&allocator->functions[i], &now,
                                           (uintptr_t)(hook ? hook : python_originals[domain][i]));
    }
}

static void set_tables(void)
{
    search_data(sizeof(struct allocator), set_functions);
}

static uint64_t first_interpreter(void)
{
    struct own_memory own;
    own_memory_init(&own);
    return python_first_interpreter(&own.memory);
}

static bool has_one_gil(void)
{
    struct own_memory own;
    own_memory_init(&own);
    const struct python_layout *layout = &python_own_interpreter.layout;
    return layout->minor < 12 ||
           !python_word(&own.memory, first_interpreter(), layout->interpreter_next);
}

static void hook_tables(void)
{
    search_data(PYTHON_DOMAINS * sizeof *debug_table, find_debug_table);
    if (!debug_table)
        return;
    bool is_running = first_interpreter();
    has_debug_hooks = false;
    search_data(sizeof(struct allocator), find_debug_hooks);
    for (int domain = 0; domain < PYTHON_DOMAINS; domain++)
        learn_originals(domain);
    hooked_count = 0;
    bool is_pymalloc = python_originals[PYTHON_MEMORY][PYTHON_MALLOC] ==
                       python_originals[PYTHON_OBJECTS][PYTHON_MALLOC];
    python_hooks_prepare(is_pymalloc);
    /* The debug hooks put a header before malloc's block, so free would see another address. */
    chosen = is_pymalloc && has_one_gil() && !has_debug_hooks && allows_light_hooks ? LIGHT_HOOKS
                                                                                    : FULL_HOOKS;
    set_tables();
    /* Unless the table in use has got hooks, the originals may be mere defaults. */
    has_seen_it_run |= is_running && hooked_count &&
                       (has_debug_hooks || hooked_tables[0] < (uintptr_t)debug_table);
}

/*
 * The interpreter's library may have been closed since the last attach, and opened elsewhere. False
 * if it is still there beside another, since it may have kept hooks, which must go on serving it.
 */
static bool turn_to_interpreter(void)
{
    static uint64_t runtime;
    static const void *dynamic;
    if (runtime == python_own_interpreter.runtime)
        return true;
    const struct library *former = module_around(runtime), *module = interpreters_module();
    if (former && former->dynamic == dynamic)
        return false;
    runtime = python_own_interpreter.runtime;
    dynamic = module ? module->dynamic : NULL;
    memset(python_originals, 0, sizeof python_originals);
    debug_table = NULL;
    has_seen_it_run = false;
    return true;
}

void python_objects_hook(uint64_t interval)
{
    if (!python_learn_interpreter() || !turn_to_interpreter())
        return;
    python_light_hooks_fail = false;
    allows_light_hooks = interval >= LEAST_INTERVAL_FOR_LIGHT_HOOKS;
    python_light_hooks_may_sample = allows_light_hooks;
    was_running = first_interpreter();
    libraries_hold(run_if_loaded, hook_tables);
}

static bool has_lost_a_hook(void)
{
    struct own_memory own;
    own_memory_init(&own);
    for (size_t i = 0; i < hooked_count; i++) {
        uint64_t function =
            python_word(&own.memory, hooked_tables[i], offsetof(struct allocator, functions));
        if (function == (uintptr_t)python_originals[PYTHON_MEMORY][PYTHON_MALLOC] ||
            function == (uintptr_t)python_originals[PYTHON_OBJECTS][PYTHON_MALLOC])
            return true;
    }
    return false;
}

void python_objects_follow_start(void)
{
    if (chosen == NO_HOOKS || !interpreters_module())
        return;
    bool is_running = first_interpreter();
    bool needs_full_hooks = chosen == LIGHT_HOOKS && (python_light_hooks_fail || !has_one_gil());
    allows_light_hooks &= !needs_full_hooks;
    if ((is_running && !was_running) || needs_full_hooks || has_lost_a_hook())
        libraries_hold(run_if_loaded, hook_tables);
    was_running = is_running;
}

void python_objects_move(void)
{
    if (chosen == LIGHT_HOOKS)
        python_hooks_draw_anew();
}

void python_objects_unhook(void)
{
    python_light_hooks_may_sample = false;
    if (chosen == NO_HOOKS)
        return;
    chosen = NO_HOOKS;
    libraries_update(false);
    libraries_hold(run_if_loaded, set_tables);
}
