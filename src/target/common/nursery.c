#include "target/common/nursery.h"

#include "target/common/stream_use.h"

#include <sys/mman.h>

static struct nursery_head *_Atomic head;
static size_t whole_size, slot_size, slot_count;
static nursery_mover *_Atomic move_tool;
static uint32_t own_id;

static struct nursery_head *withdraw(void)
{
    move_tool = NULL;
    tool_host->outlives_fork = false;
    return atomic_exchange(&head, NULL);
}

void nursery_leave_inherited(void)
{
    struct nursery_head *old = withdraw();
    if (stream_unshared && stream_is_published())
        stream_retire();
    if (old && !stream_is_left_behind())
        system_unmap(old, whole_size);
}

void nursery_split_off(void)
{
    size_t size = tool_number_option("nursery");
    slot_size = tool_number_option("slot");
    if (!slot_size || size < NURSERY_HEAD_BYTES + slot_size || size >= tool_host->stream_size)
        return;
    whole_size = size;
    slot_count = (size - NURSERY_HEAD_BYTES) / slot_size;
    slot_count = slot_count < NURSERY_SLOTS ? slot_count : NURSERY_SLOTS;
    tool_host->stream_size -= size;
    head = (void *)((char *)tool_host->stream + tool_host->stream_size);
}

void nursery_begin(nursery_mover *move)
{
    if (!head || SYSTEM_CALL(SYS_madvise, head, whole_size, MADV_DOFORK) != 0)
        return;
    own_id = (uint32_t)SYSTEM_CALL(SYS_getpid);
    tool_host->outlives_fork = true;
    move_tool = move;
}

/* A fork that still sees the pointers has the mapping too. */
void nursery_end(void)
{
    struct nursery_head *old = withdraw();
    if (!old)
        return;
    /* Nobody will read what the children have written, and their mappings would keep it. */
    if (old->owner & OWNER_DIED)
        SYSTEM_CALL(SYS_madvise, old, whole_size, MADV_REMOVE);
    /* The agent unmaps the rest of the shared memory, by the size that it gave us. */
    tool_host->stream_size += whole_size;
    if (!tool_host->stream)
        system_unmap(old, whole_size);
}

void nursery_enter(void)
{
    /* Without this, the child has not inherited the mapping. */
    if (!move_tool)
        head = NULL;
    /* Private memory may now lie over the parent's slot. */
    if (stream_is_left_behind())
        withdraw();
    struct nursery_head *nursery = head;
    if (!nursery || !(nursery->owner & NURSERY_OWNER_ID))
        return;
    uint32_t parent = own_id, first = atomic_fetch_add(&nursery->cursor, 1);
    own_id = (uint32_t)tool_thread_id(machine_thread_pointer());
    uint64_t claim = (uint64_t)parent << 32 | own_id;
    for (size_t i = 0; i < slot_count; i++) {
        size_t slot = (first + i) % slot_count;
        uint64_t unclaimed = 0;
        if (nursery->claims[slot] ||
            !atomic_compare_exchange_strong(&nursery->claims[slot], &unclaimed, claim))
            continue;
        void *stream = (char *)nursery + NURSERY_HEAD_BYTES + slot * slot_size;
        move_tool(stream, slot_size, nursery);
        stream_publish_lease(stream, slot_size,
                             (struct stream_lease){&nursery->owner, &nursery->claims[slot], claim});
        return;
    }
}
