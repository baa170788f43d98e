#include "session/patch_areas.h"

#include "session/code_editor.h"
#include "wire/control.h"

enum { MOST_AREA_BYTES = 256 << 20 };

static bool is_area(const struct mapping *mapping, const char *tool)
{
    static const char prefix[] = "/memfd:" PATCH_AREA_NAME;
    return mapping->executable && !mapping->shared && !mapping->offset &&
           mapping->range.end - mapping->range.start <= LARGEST_PATCH_AREA &&
           starts_with(mapping->path, prefix) && starts_with(mapping->path + strlen(prefix), tool);
}

perch_error *patch_areas_read(struct patch_areas *areas, const struct process *process,
                              const struct maps *maps, const char *tool)
{
    *areas = (struct patch_areas){0};
    for (size_t i = 0, total = 0; i < maps->count && total < MOST_AREA_BYTES; i++) {
        if (!is_area(&maps->items[i], tool))
            continue;
        struct area_copy *area = APPEND(areas->items, areas->count);
        size_t size = maps->items[i].range.end - maps->items[i].range.start;
        if (!area || !(area->content = aligned_alloc(_Alignof(struct patch_area), size)))
            return error_no_memory();
        area->address = maps->items[i].range.start;
        area->size = size;
        total += size;
        perch_error *error = process_read(process, area->address, area->content, size);
        if (error)
            return error;
        if (!area->content->head.magic || area->content->head.magic == PATCH_MAGIC)
            area->slot_count = (size - sizeof *area->content) / sizeof(struct patch_slot);
    }
    return NULL;
}

void patch_areas_free(struct patch_areas *areas)
{
    for (size_t i = 0; i < areas->count; i++)
        free(areas->items[i].content);
    free(areas->items);
    *areas = (struct patch_areas){0};
}

bool patch_head_is_live(const struct patch_head *head, pid_t pid)
{
    struct task_status status;
    pid_t tid = head->agent_tid ? procfs_thread_by_inner_id(pid, head->agent_tid) : 0;
    return tid && procfs_status(tid, &status) && strcmp(status.name, AGENT_NAME) == 0;
}

/* If not, it has been restored, or its module unloaded, or a debugger has written over it. */
static bool is_in_place(const struct process *process, const struct patch_slot *slot)
{
    unsigned char code[PATCH_SIZE];
    return slot->site && *slot->jump &&
           space_read(&process->space, slot->site, code, sizeof code) &&
           memcmp(code, slot->jump, sizeof code) == 0;
}

static bool has_patch_in(const struct process *process, const struct area_copy *area,
                         struct range code)
{
    for (size_t i = 0; area->content->head.agent_tid && i < area->slot_count; i++)
        if (range_has(code, area->content->slots[i].site) &&
            is_in_place(process, &area->content->slots[i]))
            return true;
    return false;
}

bool patches_are_in(const struct process *process, const struct maps *maps, struct range code)
{
    struct patch_areas areas;
    bool found = !error_discard(patch_areas_read(&areas, process, maps, ""));
    for (size_t i = 0; !found && i < areas.count; i++)
        found = has_patch_in(process, &areas.items[i], code);
    patch_areas_free(&areas);
    return found;
}

struct restoration {
    struct patch_areas areas;
    size_t count;
};

/* A thread in a slot needs no care: it comes back behind the bytes that change here. */
static perch_error *restore_area(const struct process *process, const struct area_copy *area,
                                 size_t *count)
{
    struct patch_head head;
    perch_error *error = process_read(process, area->address, &head, sizeof head);
    /* Another perch may have been here since the area was read. */
    if (error || head.agent_tid != area->content->head.agent_tid)
        return error;
    struct code_editor editor = {.process = process};
    for (const struct patch_slot *slot = area->content->slots;
         slot < area->content->slots + area->slot_count; slot++)
        if (*slot->jump)
            *count +=
                code_editor_replace(&editor, slot->site, slot->jump, slot->original, PATCH_SIZE);
    error = code_editor_finish(&editor);
    head.agent_tid = 0;
    return error ? error : process_write(process, area->address, &head, sizeof head);
}

static perch_error *restore_areas(struct all_threads *threads, void *context)
{
    struct restoration *restoration = context;
    perch_error *error = NULL;
    for (size_t i = 0; i < restoration->areas.count; i++)
        if (restoration->areas.items[i].slot_count)
            error = error_first(error, restore_area(threads->process, &restoration->areas.items[i],
                                                    &restoration->count));
    return error;
}

perch_error *patches_restore(struct all_threads *threads, const struct maps *maps, pid_t agent_tid,
                             size_t *count)
{
    const struct process *process = threads->process;
    struct restoration restoration = {0};
    perch_error *error = patch_areas_read(&restoration.areas, process, maps, "");
    bool any = false;
    for (size_t i = 0; !error && i < restoration.areas.count; i++) {
        struct area_copy *area = &restoration.areas.items[i];
        const struct patch_head *head = &area->content->head;
        if (!has_patch_in(process, area, (struct range){0, UINT64_MAX}) ||
            (head->agent_tid != agent_tid && patch_head_is_live(head, process->pid)))
            area->slot_count = 0;
        any |= area->slot_count;
    }
    if (!error && any)
        error = all_threads_run(threads, restore_areas, &restoration);
    *count += restoration.count;
    patch_areas_free(&restoration.areas);
    return process_explain(process, error);
}

perch_error *patches_restore_abandoned(const struct process *process, size_t *count)
{
    struct maps maps = {0};
    struct all_threads threads = {.process = process};
    perch_error *error = process_explain(process, maps_read(&maps, process->pid));
    if (!error)
        error = patches_restore(&threads, &maps, 0, count);
    maps_free(&maps);
    return error;
}
