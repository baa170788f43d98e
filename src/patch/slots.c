#include "patch/slots.h"

#include "base/table.h"
#include "patch/arch/arch.h"

#include <inttypes.h>
#include <stdio.h>

/* Below the second, a null pointer with an offset should go on faulting. */
enum { AREA_GRAIN = 64 << 10, LOWEST_AREA = 1 << 20 };

struct layout {
    struct patcher *patcher;
    struct table old_slots; /* from a site to the latest of its slots, and that slot's area */
    struct range *fresh;    /* for each area, the slots that have been filled in here */
    uint32_t next_number;
};

uint64_t hash_header(const struct process *process, uint64_t header)
{
    unsigned char bytes[KIB];
    return hash_bytes(HASH_SEED, bytes,
                      process->space.read_some(&process->space, header, bytes, sizeof bytes));
}

static struct range reach_of(const struct patched_module *module)
{
    uint64_t lowest = module->code.end > PATCH_REACH ? module->code.end - PATCH_REACH : 0;
    return (struct range){MAX(lowest, LOWEST_AREA), module->code.start + PATCH_REACH};
}

static uint64_t address_of(const struct area_copy *area, const struct patch_slot *slot)
{
    return area->address + (uint64_t)((const char *)slot - (const char *)area->content);
}

static bool fill(const struct area_copy *area, const struct patch_slot *place,
                 struct patch_slot *slot, struct patch *patch)
{
    memset(slot, 0, sizeof *slot);
    return machine_fill_slot(slot, address_of(area, place),
                             area->address + offsetof(struct patch_head, hook), patch);
}

/* Slots are taken in order, so those behind the last one that has any content are free. */
static void index_area(struct layout *layout, size_t index)
{
    static const struct patch_slot empty;
    struct area_copy *area = &layout->patcher->areas.items[index];
    size_t used = 0;
    for (size_t i = 0; i < area->slot_count; i++) {
        const struct patch_slot *slot = &area->content->slots[i];
        if (memcmp(slot->enter, empty.enter, sizeof empty.enter) == 0)
            continue;
        used = i + 1;
        layout->next_number = MAX(layout->next_number, MIN(slot->number, MOST_PATCHES - 1U) + 1);
        if (slot->site)
            *table_add(&layout->old_slots, slot->site) = (struct entry){slot->site, i, index};
    }
    layout->fresh[index] = (struct range){used, used};
}

static bool take_old_slot(struct layout *layout, struct patch *patch)
{
    const struct entry *known = table_find(&layout->old_slots, patch->site);
    if (!known)
        return false;
    const struct area_copy *area = &layout->patcher->areas.items[known->extra];
    const struct patch_slot *old = &area->content->slots[known->value];
    struct patch_slot slot;
    if (layout->patcher->numbers_slots)
        patch->number = old->number;
    if (!area->slot_count || patch->number >= MOST_PATCHES || !fill(area, old, &slot, patch) ||
        memcmp(&slot, old, offsetof(struct patch_slot, jump) + sizeof slot.jump) != 0)
        return false;
    patch->slot = old;
    return true;
}

static bool take_new_slot(struct layout *layout, struct patch *patch)
{
    struct patcher *patcher = layout->patcher;
    struct range reach = reach_of(&patcher->modules[patch->module]);
    if (patcher->numbers_slots)
        patch->number = layout->next_number;
    for (size_t i = 0; patch->number < MOST_PATCHES && i < patcher->areas.count; i++) {
        struct area_copy *area = &patcher->areas.items[i];
        struct patch_slot *place = &area->content->slots[layout->fresh[i].end], slot;
        if (layout->fresh[i].end >= area->slot_count || area->address < reach.start ||
            area->address + area->size > reach.end || !fill(area, place, &slot, patch))
            continue;
        patch->slot = memcpy(place, &slot, sizeof slot);
        layout->fresh[i].end++;
        layout->next_number++;
        return true;
    }
    return false;
}

/* Works on our copies of the areas alone. One that another perch is using is left out. */
static perch_error *lay_out(struct layout *layout)
{
    struct patcher *patcher = layout->patcher;
    const struct target *target = &patcher->target;
    patch_areas_free(&patcher->areas);
    perch_error *error =
        patch_areas_read(&patcher->areas, &target->process, &target->maps, patcher->tool);
    if (error)
        return error;
    layout->fresh = must_have(calloc(patcher->areas.count + 1, sizeof *layout->fresh));
    for (size_t i = 0; i < patcher->areas.count; i++) {
        index_area(layout, i);
        if (patch_head_is_live(&patcher->areas.items[i].content->head, target->process.pid))
            patcher->areas.items[i].slot_count = 0;
    }
    for (struct patch *patch = patcher->patches; patch < patcher->patches + patcher->count;
         patch++) {
        patch->slot = NULL;
        if (!patch->refusal && !take_old_slot(layout, patch))
            take_new_slot(layout, patch);
    }
    table_free(&layout->old_slots);
    return NULL;
}

static void ask_for_module(FILE *text, const struct patched_module *module, size_t slots)
{
    struct range reach = reach_of(module);
    while (slots) {
        size_t size =
            align_up(sizeof(struct patch_area) + slots * sizeof(struct patch_slot), AREA_GRAIN);
        size = MIN(size, LARGEST_PATCH_AREA);
        fprintf(text, "%zu %" PRIu64 " %" PRIu64 " %" PRIu64 " ", size, module->header, reach.start,
                reach.end);
        slots -= MIN(slots, (size - sizeof(struct patch_area)) / sizeof(struct patch_slot));
    }
}

perch_error *patcher_ask_for_areas(struct patcher *patcher, char **option)
{
    struct layout layout = {.patcher = patcher};
    perch_error *error = lay_out(&layout);
    free(layout.fresh);
    if (error)
        return process_explain(&patcher->target.process, error);
    AUTO_FREE size_t *lacking = must_have(calloc(patcher->module_count + 1, sizeof *lacking));
    for (struct patch *patch = patcher->patches; patch < patcher->patches + patcher->count;
         patch++) {
        if (patch->refusal || patch->slot)
            continue;
        if (patcher->numbers_slots && layout.next_number >= MOST_PATCHES) {
            patch->refusal = REFUSED_NO_ROOM;
            continue;
        }
        lacking[patch->module]++;
        layout.next_number++;
    }
    patcher->number_limit = layout.next_number;
    size_t size;
    FILE *text = must_have(open_memstream(option, &size));
    fputs("areas=", text);
    for (size_t i = 0; i < patcher->module_count; i++)
        ask_for_module(text, &patcher->modules[i], lacking[i]);
    fclose(text);
    return NULL;
}

perch_error *slots_lay(struct patcher *patcher)
{
    struct layout layout = {.patcher = patcher};
    perch_error *error = lay_out(&layout);
    for (size_t i = 0; !error && i < patcher->areas.count; i++) {
        const struct area_copy *area = &patcher->areas.items[i];
        const struct patch_slot *first = &area->content->slots[layout.fresh[i].start];
        error = process_write(&patcher->target.process, address_of(area, first), first,
                              (layout.fresh[i].end - layout.fresh[i].start) * sizeof *first);
    }
    free(layout.fresh);
    for (struct patch *patch = patcher->patches; patch < patcher->patches + patcher->count; patch++)
        if (!patch->refusal &&
            (!patch->slot || (patcher->numbers_slots && patch->number >= patcher->number_limit)))
            patch->refusal = REFUSED_NO_ROOM;
    return error;
}
