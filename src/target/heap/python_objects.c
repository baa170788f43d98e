/*
 * Python calls its allocators through tables of functions. PyMem_SetAllocator would take a lock,
 * and could undo a change that tracemalloc makes at the same moment. So each pointer is swapped by
 * itself, in every copy of the table. That puts the hooks beneath tracemalloc and the debug hooks,
 * which keep such copies, and lets those come and go meanwhile.
 */
#include "target/heap/python_objects.h"

#include "target/heap/sampler.h"
#include "target/python/own_memory.h"

enum { MALLOC, CALLOC, REALLOC, FREE, FUNCTIONS };

/* PyMemAllocatorEx, and the struct in which the debug hooks keep the one that they wrap. */
struct allocator {
    uintptr_t context;
    _Atomic uintptr_t functions[FUNCTIONS];
};

struct debug_allocator {
    uintptr_t letter;
    struct allocator wrapped;
};

enum { RAW, MEMORY, OBJECTS, DOMAINS };

/* With pymalloc the last two domains have the same functions, and one set of hooks serves both. */
static uintptr_t originals[DOMAINS][FUNCTIONS];
static bool is_hooked;

/* pymalloc leaves larger blocks, and empty ones, to malloc. mimalloc serves all itself. */
enum { LARGEST_IN_PYMALLOC = 512 };
static size_t largest_own;

#define INLINED static inline __attribute__((always_inline))
#define ORIGINAL(domain, index) ((void *(*)(void *, uintptr_t, uintptr_t))originals[domain][index])

/* Kept apart, so that the hooks need no frame, and end in a jump. */
__attribute__((noinline)) static void *allocate_sampled(void *context, size_t a, size_t b,
                                                        void *(*original)(void *, size_t, size_t),
                                                        size_t size)
{
    return heap_note_allocation(original(context, a, b), size);
}

__attribute__((noinline)) static void *release_sampled(void *context, uintptr_t block, uintptr_t b,
                                                       void *(*original)(void *, size_t, size_t))
{
    heap_note_free((void *)block);
    return original(context, block, b);
}

INLINED bool is_due(size_t size)
{
    return size - 1 < largest_own && heap_is_due(size);
}

INLINED void *allocate(int domain, int index, void *context, size_t a, size_t b, size_t size)
{
    return UNLIKELY(is_due(size)) ? allocate_sampled(context, a, b, ORIGINAL(domain, index), size)
                                  : ORIGINAL(domain, index)(context, a, b);
}

INLINED void *release(int domain, void *context, uintptr_t block, uintptr_t unused)
{
    return UNLIKELY(heap_may_be_sampled((void *)block))
               ? release_sampled(context, block, unused, ORIGINAL(domain, FREE))
               : ORIGINAL(domain, FREE)(context, block, unused);
}

/* A block of malloc's stays there however small it gets, and then realloc's hook counts it. */
INLINED void *resize(int domain, void *context, uintptr_t block, size_t size)
{
    bool was_sampled = heap_may_be_sampled((void *)block) && heap_note_free((void *)block);
    const volatile uint32_t *resizes = &heap_countdown()->resizes;
    uint32_t before = *resizes;
    void *moved = ORIGINAL(domain, REALLOC)(context, block, size);
    if (was_sampled && !moved)
        heap_note_kept((void *)block);
    return *resizes == before && is_due(size) ? heap_note_allocation(moved, size) : moved;
}

#define DEFINE_HOOK(name, action)                                                                  \
    static void *name(void *context, uintptr_t a, uintptr_t b)                                     \
    {                                                                                              \
        return action;                                                                             \
    }
#define DEFINE_HOOKS(prefix, domain)                                                               \
    DEFINE_HOOK(prefix##_malloc, allocate(domain, MALLOC, context, a, b, a))                       \
    DEFINE_HOOK(prefix##_calloc, allocate(domain, CALLOC, context, a, b, (a) * (b)))               \
    DEFINE_HOOK(prefix##_realloc, resize(domain, context, a, b))                                   \
    DEFINE_HOOK(prefix##_free, release(domain, context, a, b))
DEFINE_HOOKS(memory, MEMORY)
DEFINE_HOOKS(object, OBJECTS)

static void *(*const hooks[DOMAINS][FUNCTIONS])(void *, uintptr_t, uintptr_t) = {
    [MEMORY] = {memory_malloc, memory_calloc, memory_realloc, memory_free},
    [OBJECTS] = {object_malloc, object_calloc, object_realloc, object_free}};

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
    for (int i = 0; i < FUNCTIONS; i++)
        all &= allocator->functions[i] >= python_own_interpreter.code_start &&
               allocator->functions[i] < python_own_interpreter.code_end;
    return all;
}

/*
 * The debug hooks' table is marked by letters, and has the default functions even while they are
 * off. From 3.12 the table in use lies just before it, and tells of PYTHONMALLOC=mimalloc.
 */
static void learn_originals(void *place)
{
    const struct debug_allocator *debug = place;
    if (debug[RAW].letter != 'r' || debug[MEMORY].letter != 'm' || debug[OBJECTS].letter != 'o')
        return;
    const struct allocator *in_use = (const struct allocator *)place - DOMAINS;
    bool has_in_use = python_own_interpreter.layout.minor >= 12 &&
                      (uintptr_t)in_use >= python_own_interpreter.data_start;
    for (int domain = 0; domain < DOMAINS; domain++) {
        const struct allocator *source = has_in_use && is_pythons_own(&in_use[domain])
                                             ? &in_use[domain]
                                             : &debug[domain].wrapped;
        for (int i = 0; i < FUNCTIONS && is_pythons_own(source); i++)
            originals[domain][i] = source->functions[i];
    }
}

/* Frees are hooked first and unhooked last. */
static void swap_functions(struct allocator *allocator, bool hook)
{
    uintptr_t first = allocator->functions[MALLOC], last = allocator->functions[FREE];
    for (int domain = OBJECTS; domain > RAW; domain--) {
        if (allocator->context || !first || originals[domain][MALLOC] == originals[RAW][MALLOC] ||
            (first != originals[domain][MALLOC] && first != (uintptr_t)hooks[domain][MALLOC]) ||
            (last != originals[domain][FREE] && last != (uintptr_t)hooks[domain][FREE]))
            continue;
        for (int step = 0; step < FUNCTIONS; step++) {
            int i = hook ? FREE - step : step;
            uintptr_t from = hook ? originals[domain][i] : (uintptr_t)hooks[domain][i];
            atomic_compare_exchange_strong(&allocator->functions[i], &from,
                                           hook ? (uintptr_t)hooks[domain][i]
                                                : originals[domain][i]);
        }
        return;
    }
}

static void hook_table(void *place)
{
    swap_functions(place, true);
}

static void unhook_table(void *place)
{
    swap_functions(place, false);
}

void python_objects_hook(void)
{
    if (!python_learn_interpreter())
        return;
    search_data(DOMAINS * sizeof(struct debug_allocator), learn_originals);
    bool is_pymalloc = originals[MEMORY][MALLOC] == originals[OBJECTS][MALLOC];
    largest_own = is_pymalloc ? LARGEST_IN_PYMALLOC : SIZE_MAX;
    is_hooked = true;
    search_data(sizeof(struct allocator), hook_table);
}

void python_objects_unhook(void)
{
    if (is_hooked)
        search_data(sizeof(struct allocator), unhook_table);
    is_hooked = false;
}
