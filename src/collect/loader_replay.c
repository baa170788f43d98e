#include "collect/loader_replay.h"

#include "base/table.h"
#include "base/wait.h"

static void load_all(struct address_space *space, const struct module_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        address_space_load(space, &list->items[i].object);
}

static int compare_starts(const void *a, const void *b)
{
    uint64_t first = ((const struct range *)a)->start, second = ((const struct range *)b)->start;
    return (first > second) - (first < second);
}

/* Generated code goes too, and is found again when it is next met. */
static void forget_all_but(struct address_space *space, const struct module_list *list,
                           size_t count)
{
    AUTO_FREE struct range *kept = must_have(calloc(count + 1, sizeof *kept));
    for (size_t i = 0; i < count; i++)
        kept[i] = list->items[i].object.extent;
    qsort(kept, count, sizeof *kept, compare_starts);
    kept[count] = (struct range){UINT64_MAX, UINT64_MAX};
    uint64_t start = 0;
    for (size_t i = 0; i <= count; i++) {
        if (start < kept[i].start)
            address_space_forget(space, (struct range){start, kept[i].start});
        start = MAX(start, kept[i].end);
    }
}

static size_t count_permanent(const struct module_list *list)
{
    size_t count = 0;
    while (count < list->count && list->items[count].permanent)
        count++;
    return count;
}

/* Loads that the two lists do not show: of modules that came and went, or that came again. */
static uint64_t count_hidden_loads(struct module_list *before, struct module_list *after)
{
    uint64_t shown = after->count - module_lists_compare(before, after);
    uint64_t loads = after->mark.loads - before->mark.loads;
    return loads - MIN(loads, shown);
}

static void forget_overlaps(struct address_space *space, const struct module_list *before,
                            struct range range)
{
    for (size_t i = 0; i < before->count; i++) {
        struct range old = before->items[i].object.extent;
        struct range both = {MAX(old.start, range.start), MIN(old.end, range.end)};
        if (!before->items[i].in_both && both.start < both.end)
            address_space_forget(space, both);
    }
}

/*
 * A hidden module may have lain wherever there was room. It can even have lain in the place of one
 * that is in both lists, if that one was loaded again, which takes a second hidden load. The list
 * is in order of loading, so only its last modules can be such.
 */
static void show_between(struct loader_replay *replay)
{
    struct module_list *before = &replay->listed, *after = &replay->next;
    uint64_t hidden = count_hidden_loads(before, after);
    if (replay->view == VIEW_BLIND)
        load_all(replay->space, before);
    replay->view = VIEW_BETWEEN;
    if (hidden && after->mark.unloads != before->mark.unloads) {
        size_t certain = 0;
        while (certain < after->count && after->items[certain].in_both)
            certain++;
        size_t later = 0;
        for (size_t i = certain; i < after->count; i++)
            later += after->items[i].in_both;
        certain -= MIN(certain, hidden - 1 - MIN(hidden - 1, later));
        forget_all_but(replay->space, after, MAX(certain, count_permanent(after)));
        return;
    }
    for (size_t i = 0; i < after->count; i++) {
        if (after->items[i].in_both)
            continue;
        address_space_load(replay->space, &after->items[i].object);
        forget_overlaps(replay->space, before, after->items[i].object.extent);
    }
}

bool replay_expect(struct loader_replay *replay, const void *mark, size_t size)
{
    return replay->has_next = module_list_parse(&replay->next, mark, size);
}

void replay_arrive(struct loader_replay *replay)
{
    struct module_list *before = &replay->listed, *after = &replay->next;
    bool has_list = after->count > 0;
    if (has_list && before->count && after->mark.unloads != before->mark.unloads) {
        bool hidden = count_hidden_loads(before, after) > 0;
        size_t gone = 0;
        for (size_t i = 0; i < before->count; i++) {
            if (!before->items[i].in_both)
                address_space_forget(replay->space, before->items[i].object.extent);
            gone += !before->items[i].in_both;
        }
        /* Modules of another namespace are counted, but never listed. */
        if (hidden || gone != after->mark.unloads - before->mark.unloads)
            forget_all_but(replay->space, after, after->count);
    }
    if (has_list) {
        module_list_free(before);
        *before = *after;
    } else {
        before->mark = after->mark;
    }
    *after = (struct module_list){0};
    if (has_list || replay->view != VIEW_LISTED)
        load_all(replay->space, before);
    replay->has_next = false;
    replay->view = VIEW_LISTED;
}

bool replay_is_permanent(const struct loader_replay *replay, uint64_t address)
{
    const struct module_list *list = &replay->listed;
    for (size_t i = 0; i < list->count && list->items[i].permanent; i++)
        if (range_has(list->items[i].object.extent, address))
            return true;
    return false;
}

bool replay_is_unchanged(const struct loader_replay *replay, uint32_t opens)
{
    const struct mark *mark = &replay->listed.mark;
    return replay->view == VIEW_LISTED && mark->opens_at && opens == mark->opens;
}

void replay_prepare(struct loader_replay *replay, uint32_t opens, uint64_t time)
{
    bool unchanged = replay_is_unchanged(replay, opens);
    if (replay->has_next && !replay->next.count) {
        if (replay->view != VIEW_LISTED)
            load_all(replay->space, &replay->listed);
        replay->view = VIEW_LISTED;
    } else if (replay->has_next) {
        /* If the count has not moved at all, the change came from a dlopen that the tool missed. */
        if (replay->view != VIEW_BETWEEN && (!unchanged || replay->next.mark.opens == opens))
            show_between(replay);
    } else if (!unchanged && (replay->view != VIEW_BLIND || opens != replay->opens)) {
        forget_all_but(replay->space, &replay->listed, count_permanent(&replay->listed));
        replay->view = VIEW_BLIND;
    }
    replay->opens = opens;
    replay->time = time;
    replay->last_sought = 0;
}

/* Reading the maps holds up the target's own mmap calls, so a long list is read less often. */
static bool have_maps_since_sample(struct loader_replay *replay)
{
    if (replay->maps_read_at >= replay->time)
        return true;
    if (now_ns() - replay->maps_read_at < 5 * MILLISECOND + replay->maps.count * 20 * MICROSECOND)
        return false;
    maps_free(&replay->maps);
    replay->maps = (struct maps){0};
    replay->maps_read_at = now_ns();
    uint64_t opens_at = replay->listed.mark.opens_at;
    if (!error_discard(maps_read(&replay->maps, replay->process->pid)) ||
        (opens_at && !error_discard(process_read(replay->process, opens_at,
                                                 &replay->opens_after_maps, sizeof(uint32_t))))) {
        maps_free(&replay->maps);
        replay->maps = (struct maps){0};
    }
    return true;
}

/*
 * A file that is mapped there now was there for the sample if the loader did nothing at that time,
 * since the address was then none of its own, or if no dlopen has begun since.
 */
bool replay_find_code(void *context, uint64_t address)
{
    struct loader_replay *replay = context;
    if (address == replay->last_sought || !have_maps_since_sample(replay))
        return false;
    replay->last_sought = address;
    const struct mapping *mapping = maps_find(&replay->maps, address);
    bool certain = replay->has_next
                       ? !replay->next.count
                       : replay->listed.mark.opens_at && replay->opens_after_maps == replay->opens;
    if (!mapping || !mapping->executable || (mapping->inode && !certain))
        return false;
    address_space_map(replay->space, mapping);
    return true;
}

void replay_free(struct loader_replay *replay)
{
    module_list_free(&replay->listed);
    module_list_free(&replay->next);
    maps_free(&replay->maps);
}
