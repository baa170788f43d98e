#include "target/heap/python_hooks.h"

#include "target/common/stream_use.h"
#include "target/heap/sampler.h"

#include <errno.h>

/* Rare paths are kept apart, so that the hooks need no frame, and end in a jump. */
#define RARE static __attribute__((noinline))

/* pymalloc leaves larger blocks, and empty ones, to malloc. mimalloc serves all itself. */
enum { LARGEST_IN_PYMALLOC = 512 };
static size_t largest_own;

python_function *python_originals[PYTHON_DOMAINS][PYTHON_FUNCTIONS];

/* A block of malloc's stays there however small it gets, and then realloc's hook counts it. */
INLINED void *call_realloc(int domain, void *context, uintptr_t block, size_t size, bool *counted)
{
    volatile uintptr_t *resizer = &heap_countdown()->resizer;
    *resizer = 0;
    void *moved = python_originals[domain][PYTHON_REALLOC](context, block, size);
    *counted = *resizer == machine_thread_pointer();
    return moved;
}

/* ---- Full hooks ---- */

RARE void *allocate_sampled(void *context, size_t a, size_t b, python_function *original,
                            size_t size)
{
    return heap_note_allocation(original(context, a, b), size);
}

RARE void *release_sampled(void *context, uintptr_t block, uintptr_t b, python_function *original)
{
    heap_note_free((void *)block);
    return original(context, block, b);
}

INLINED bool is_due(size_t size)
{
    return size - 1 < largest_own && heap_is_due(size);
}

INLINED void *allocate(python_function *original, void *context, size_t a, size_t b, size_t size)
{
    return UNLIKELY(is_due(size)) ? allocate_sampled(context, a, b, original, size)
                                  : original(context, a, b);
}

INLINED void *release(python_function *original, void *context, uintptr_t block, uintptr_t unused)
{
    return UNLIKELY(heap_may_be_sampled((void *)block))
               ? release_sampled(context, block, unused, original)
               : original(context, block, unused);
}

INLINED void *resize(int domain, void *context, uintptr_t block, size_t size)
{
    bool was_sampled = heap_may_be_sampled((void *)block) && heap_note_free((void *)block), counted;
    void *moved = call_realloc(domain, context, block, size, &counted);
    if (was_sampled && !moved)
        heap_note_kept((void *)block);
    return !counted && is_due(size) ? heap_note_allocation(moved, size) : moved;
}

#define DEFINE_HOOK(name, action)                                                                  \
    static void *name(void *context, uintptr_t a, uintptr_t b)                                     \
    {                                                                                              \
        return action;                                                                             \
    }
#define DEFINE_HOOKS(prefix, domain)                                                               \
    DEFINE_HOOK(prefix##_malloc,                                                                   \
                allocate(python_originals[domain][PYTHON_MALLOC], context, a, b, a))               \
    DEFINE_HOOK(prefix##_calloc,                                                                   \
                allocate(python_originals[domain][PYTHON_CALLOC], context, a, b, (a) * (b)))       \
    DEFINE_HOOK(prefix##_realloc, resize(domain, context, a, b))                                   \
    DEFINE_HOOK(prefix##_free, release(python_originals[domain][PYTHON_FREE], context, a, b))
DEFINE_HOOKS(memory, PYTHON_MEMORY)
DEFINE_HOOKS(object, PYTHON_OBJECTS)

python_function *const python_full_hooks[PYTHON_DOMAINS][PYTHON_FUNCTIONS] = {
    [PYTHON_MEMORY] = {memory_malloc, memory_calloc, memory_realloc, memory_free},
    [PYTHON_OBJECTS] = {object_malloc, object_calloc, object_realloc, object_free}};

/*
 * ---- Light hooks ----
 * They ask pymalloc for a little more than it serves itself, so a sampled block comes from malloc.
 * pymalloc later passes it to free or realloc, whose hooks are there anyway.
 */

enum { TOO_LARGE = LARGEST_IN_PYMALLOC + 1 };

/*
 * Large blocks use it up too, which leaves each small byte's chance the same. The GIL guards it,
 * but not in the moment after a second GIL has come. Whatever a race then leaves below 0 is still
 * due.
 */
static int64_t bytes_until_sample;

static uintptr_t errno_offset; /* from the thread pointer */
_Atomic bool python_light_hooks_fail, python_light_hooks_may_sample;

INLINED bool passes_sample(size_t size)
{
    return UNLIKELY((bytes_until_sample = (int64_t)((uint64_t)bytes_until_sample - size)) < 0);
}

static bool takes_sample(size_t size)
{
    python_hooks_draw_anew();
    return size - 1 < LARGEST_IN_PYMALLOC && python_light_hooks_may_sample && stream_is_published();
}

/*
 * malloc's hook must not sample the block as well. If it did not even see it, nor would free's.
 * If it saw another size, the raw allocator has added a header, and free would see another address.
 */
static void *sample_in_malloc(int function, void *context, uintptr_t a, uintptr_t b, size_t size)
{
    const int64_t far_off = 1 << 20;
    volatile int64_t *countdown = &heap_countdown()->bytes;
    int64_t before = *countdown;
    int *error = (int *)(machine_thread_pointer() + errno_offset), error_before = *error;
    *countdown = far_off;
    void *block = python_originals[PYTHON_OBJECTS][function](context, a, b);
    int64_t seen = far_off - *countdown;
    *countdown = before;
    *error = error_before;
    if (block && seen == TOO_LARGE)
        heap_take_sample(block, size);
    else if (block)
        python_light_hooks_fail = true;
    return block;
}

/* pymalloc may still have room when malloc has none. */
RARE void *light_malloc_sampled(void *context, size_t size)
{
    void *block =
        takes_sample(size) ? sample_in_malloc(PYTHON_MALLOC, context, TOO_LARGE, 0, size) : NULL;
    return block ? block : python_originals[PYTHON_OBJECTS][PYTHON_MALLOC](context, size, 0);
}

RARE void *light_calloc_sampled(void *context, size_t count, size_t size)
{
    size_t total;
    void *block = takes_sample(__builtin_mul_overflow(count, size, &total) ? 0 : total)
                      ? sample_in_malloc(PYTHON_CALLOC, context, 1, TOO_LARGE, total)
                      : NULL;
    return block ? block : python_originals[PYTHON_OBJECTS][PYTHON_CALLOC](context, count, size);
}

static void *light_malloc(void *context, uintptr_t size, uintptr_t unused)
{
    return passes_sample(size)
               ? light_malloc_sampled(context, size)
               : python_originals[PYTHON_OBJECTS][PYTHON_MALLOC](context, size, unused);
}

static void *light_calloc(void *context, uintptr_t count, uintptr_t size)
{
    return passes_sample(count * size)
               ? light_calloc_sampled(context, count, size)
               : python_originals[PYTHON_OBJECTS][PYTHON_CALLOC](context, count, size);
}

static void *light_realloc(void *context, uintptr_t block, uintptr_t size)
{
    bool counted;
    void *moved = call_realloc(PYTHON_OBJECTS, context, block, size, &counted);
    if (!passes_sample(size) || !takes_sample(size) || counted || !moved)
        return moved;
    void *sampled = sample_in_malloc(PYTHON_REALLOC, context, (uintptr_t)moved, TOO_LARGE, size);
    return sampled ? sampled : moved;
}

python_function *const python_light_hooks[PYTHON_FUNCTIONS] = {light_malloc, light_calloc,
                                                               light_realloc};

void python_hooks_draw_anew(void)
{
    bytes_until_sample = heap_draw_interval() - 1;
}

void python_hooks_prepare(bool is_pymalloc)
{
    largest_own = is_pymalloc ? LARGEST_IN_PYMALLOC : SIZE_MAX;
    errno_offset = (uintptr_t)LIBC(__errno_location)() - machine_thread_pointer();
    python_hooks_draw_anew();
}
