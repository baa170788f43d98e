#include "target/common/nursery.h"

#include "target/common/stream_use.h"

#include <sys/mman.h>

static struct nursery_head *_Atomic head;
static size_t whole_size, slot_size, slot_count;
static nursery_mover *_Atomic move_tool;
static _Atomic bool has_slots; /* whoever clears this unmaps them, all but `own_slot` */
static char *own_slot;
static uint32_t own_id;

static struct nursery_head *withdraw(void)
{
    move_tool = NULL;
    tool_host->outlives_fork = false;
    return atomic_exchange(&head, NULL);
}

/* The program may map anything into a hole, so each part is unmapped only once. */
static void unmap_slots(struct nursery_head *nursery, bool with_contents)
{
    char *start = (char *)nursery + NURSERY_HEAD_BYTES, *end = (char *)nursery + whole_size;
    char *own_start = own_slot ? own_slot : end, *own_end = own_slot ? own_slot + slot_size : end;
    if (!atomic_exchange(&has_slots, false))
        return;
    move_tool = NULL;
    if (with_contents)
        SYSTEM_CALL(SYS_madvise, start, end - start, MADV_REMOVE);
    if (start < own_start)
        system_unmap(start, (size_t)(own_start - start));
    if (own_end < end)
        system_unmap(own_end, (size_t)(end - own_end));
}

bool nursery_is_open(void)
{
    return head && move_tool;
}

void nursery_fit_into(uint32_t pid, uint64_t room)
{
    enum { LARGEST_SHARE = 8 };
    struct nursery_head *nursery = head;
    if (nursery && move_tool && (!pid || pid == own_id) && whole_size > room / LARGEST_SHARE)
        unmap_slots(nursery, false);
}

bool nursery_leave_inherited(void)
{
    bool has_slot = stream_unshared && stream_is_published();
    if (has_slot && !stream_lease_is_over())
        return false;
    /* A child that ran no fork handler may have come before the mapping could be inherited. */
    if (!move_tool && has_slots)
        head = NULL;
    struct nursery_head *old = withdraw();
    if (has_slot)
        stream_retire();
    else
        own_slot = NULL;
    if (old) {
        unmap_slots(old, false);
        system_unmap(old, NURSERY_HEAD_BYTES);
    }
    own_slot = NULL;
    return true;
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
    has_slots = true;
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
    /* The agent unmaps the rest of the shared memory, by the size that it gave us. */
    tool_host->stream_size += whole_size;
    if (tool_host->stream)
        return;
    /* If perch has died, nobody will read what the children wrote, and they would keep it. */
    unmap_slots(old, old->owner & OWNER_DIED);
    system_unmap(old, NURSERY_HEAD_BYTES);
}

void nursery_enter(void)
{
    own_slot = NULL;
    /* Without this, the child may not have inherited the whole mapping. */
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
        own_slot = (char *)nursery + NURSERY_HEAD_BYTES + slot * slot_size;
        move_tool(own_slot, slot_size, nursery);
        stream_publish_lease(own_slot, slot_size,
                             (struct stream_lease){&nursery->owner, &nursery->claims[slot], claim});
        return;
    }
}
