#include "target/heap/patched.h"

#include "target/common/stream_use.h"
#include "target/heap/hooks.h"
#include "target/heap/sampler.h"

#if MACHINE_CAN_PATCH

#define ALLOCATES(size) false
#define STORES(size) false
#define DUPLICATES false
#define RESIZES(size) false
#define RESIZES_STORED(size) false
#define REPLACES(size) false
#define EXPANDS false
#define MOVES_AWAY false
#define RELEASES true
#define RELEASES_SECOND false
#define AS_ACTION(name, action) action,
static const bool only_releases[] = {ALLOCATOR_FUNCTIONS(AS_ACTION)};

/* Once the usual records have run out, a thread borrows one of these for each call. */
static struct stream_user spares[64];

static struct stream_user *borrow_spare(void)
{
    uintptr_t self = machine_thread_pointer();
    for (size_t i = 0; i < COUNT_OF(spares); i++)
        if (spares[i].thread_pointer == self)
            return &spares[i];
    for (size_t i = 0; i < COUNT_OF(spares); i++)
        if (atomic_compare_exchange_strong(&spares[i].thread_pointer, &(uintptr_t){0}, self))
            return &spares[i];
    return NULL;
}

static void clear_mark(struct stream_user *user)
{
    user->own = NULL;
    if (UNLIKELY((uintptr_t)user - (uintptr_t)spares < sizeof spares))
        user->thread_pointer = 0;
}

static void count_dropped(void)
{
    struct stream_use use = stream_begin_use();
    if (!use.stream)
        return;
    ((struct heap_stream *)use.stream)->ring.dropped++;
    stream_end_use(use);
}

/*
 * An allocator's entry points call each other, and only the outermost counts: the thread's record
 * is marked meanwhile. A block's second free is ignored anyway.
 */
void heap_patch_enter(struct patched_call *call)
{
    const struct patch_slot *slot = call->slot;
    call->next = slot->moved;
    if (!stream_is_published() || slot->number >= COUNT_OF(only_releases) ||
        heap_is_left_out[slot->number])
        return;
    if (only_releases[slot->number]) {
        if (heap_may_be_sampled((void *)call->arguments[0]))
            heap_note_free((void *)call->arguments[0]);
        return;
    }
    if (areas_caller_is_agent())
        return;
    struct stream_user *user = stream_find_user() ?: borrow_spare();
    if (!user)
        count_dropped();
    /* A mark from no higher up the stack was left by a longjmp, as out of a new-handler. */
    if (!user || (uintptr_t)user->own > (uintptr_t)call)
        return;
    user->own = call;
    call->result =
        (uintptr_t)heap_call_hook(slot->number, (allocator_function *)slot->moved, call->arguments);
    clear_mark(user);
    call->next = heap_patch_return;
}

_Unwind_Reason_Code heap_patch_unwound(int version, _Unwind_Action actions)
{
    (void)version;
    struct stream_user *user =
        actions & _UA_CLEANUP_PHASE ? stream_find_user() ?: borrow_spare() : NULL;
    if (user)
        clear_mark(user);
    return _URC_CONTINUE_UNWIND;
}

#endif

bool heap_patches_open(struct stream_head *head)
{
#if MACHINE_CAN_PATCH
    head->patch_hook = (uintptr_t)heap_patch_entry;
#endif
    areas_map(PATCH_AREA_NAME "heap");
    return head->patch_hook && tool_host->public.option(&tool_host->public, "areas");
}
