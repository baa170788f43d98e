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
    struct stream_user *user = stream_find_user();
    /* A mark from no higher up the stack was left by a longjmp, as out of a new-handler. */
    if (!user || (uintptr_t)user->own > (uintptr_t)call || areas_caller_is_agent())
        return;
    user->own = call;
    call->result =
        (uintptr_t)heap_call_hook(slot->number, (allocator_function *)slot->moved, call->arguments);
    user->own = NULL;
    call->next = heap_patch_return;
}

_Unwind_Reason_Code heap_patch_unwound(int version, _Unwind_Action actions)
{
    (void)version;
    struct stream_user *user = actions & _UA_CLEANUP_PHASE ? stream_find_user() : NULL;
    if (user)
        user->own = NULL;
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
