#include "target/heap/hooks.h"

#include "target/heap/mappings.h"
#include "target/heap/sampler.h"

allocator_function *heap_originals[FUNCTION_COUNT];
bool heap_is_left_out[FUNCTION_COUNT];

/* The arguments, and the function that they are for. Inlining keeps it in registers. */
struct call {
    allocator_function *const *function;
    uintptr_t a, b, c, d, e, f;
};

INLINED void *pass_on(struct call call)
{
    return (*call.function)(call.a, call.b, call.c, call.d, call.e, call.f);
}

/* One that overflows makes the allocator fail, whereas a size of 0 would stand for a free. */
INLINED size_t product(size_t count, size_t size)
{
    size_t result;
    return __builtin_mul_overflow(count, size, &result) ? SIZE_MAX : result;
}

INLINED bool note_free(uintptr_t block)
{
    return UNLIKELY(heap_may_be_sampled((void *)block)) && heap_note_free((void *)block);
}

INLINED void *note_allocation(void *block, size_t size)
{
    return heap_is_due(size) ? heap_note_allocation(block, size) : block;
}

/* These two usually end in a jump to the real function. */
INLINED void *allocate(struct call call, size_t size)
{
    return heap_is_due(size) ? heap_note_allocation(pass_on(call), size) : pass_on(call);
}

INLINED void *release(struct call call, uintptr_t block)
{
    if (!UNLIKELY(heap_may_be_sampled((void *)block)))
        return pass_on(call);
    heap_note_free((void *)block);
    return pass_on(call);
}

INLINED void *resize(struct call call, size_t size, bool kept_on_failure)
{
    heap_countdown()->resizer = machine_thread_pointer();
    bool was_sampled = note_free(call.a);
    void *moved = allocate(call, size);
    if (was_sampled && !moved && size && kept_on_failure)
        heap_note_kept((void *)call.a);
    return moved;
}

/* The block's address goes to where the first argument points, and the result is a status. */
INLINED void *store(struct call call, size_t size, bool resizes)
{
    void **place = (void **)call.a, *old = resizes && place ? *place : NULL;
    bool was_sampled = resizes && note_free((uintptr_t)old);
    void *status = pass_on(call);
    if ((int)(uintptr_t)status == 0 && place)
        note_allocation(*place, size);
    else if (was_sampled)
        heap_note_kept(old);
    return status;
}

INLINED void *duplicate(struct call call)
{
    char *copy = pass_on(call);
    return copy ? note_allocation(copy, strlen(copy) + 1) : NULL;
}

/* xallocx resizes in place to between b and b + c bytes, and returns the size that it reached. */
INLINED void *expand(struct call call)
{
    size_t reached = (size_t)pass_on(call);
    if (reached >= call.b) {
        note_free(call.a);
        note_allocation((void *)call.a, reached - call.b > call.c ? call.b + call.c : reached);
    }
    return (void *)reached;
}

/* The second argument moves into a heap whose blocks are not followed. */
INLINED void *move_away(struct call call)
{
    bool was_sampled = note_free(call.b);
    void *moved = pass_on(call);
    if (was_sampled && !moved)
        heap_note_kept((void *)call.b);
    return moved;
}

#define ALLOCATES(size) allocate(call, size)
#define STORES(size) store(call, size, false)
#define DUPLICATES duplicate(call)
#define RESIZES(size) resize(call, size, true)
#define RESIZES_STORED(size) store(call, size, true)
#define REPLACES(size) resize(call, size, false)
#define EXPANDS expand(call)
#define MOVES_AWAY move_away(call)
#define MAPS(how) mappings_##how(*call.function, (const uintptr_t[]){a, b, c, d, e, f})
#define RELEASES release(call, a)
#define RELEASES_SECOND release(call, b)

#define AS_HOOK(name, action)                                                                      \
    static void *hook_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,      \
                             uintptr_t f)                                                          \
    {                                                                                              \
        struct call call = {&heap_originals[INDEX_##name], a, b, c, d, e, f};                      \
        return action;                                                                             \
    }
FUNCTIONS(AS_HOOK)

#define AS_ENTRY(name, action) {#name, hook_##name},
const struct heap_hook heap_hooks[] = {FUNCTIONS(AS_ENTRY)};

void *heap_call_hook(size_t index, allocator_function *original, const uintptr_t arguments[6])
{
    uintptr_t a = arguments[0], b = arguments[1], c = arguments[2];
    struct call call = {&original, a, b, c, arguments[3], arguments[4], arguments[5]};
    switch (index) {
#define AS_CASE(name, action)                                                                      \
    case INDEX_##name:                                                                             \
        return action;
        ALLOCATOR_FUNCTIONS(AS_CASE) /* NOLINT(bugprone-branch-clone) */
    default:
        return pass_on(call);
    }
}
