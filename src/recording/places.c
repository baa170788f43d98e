#include "recording/places.h"

#include <ctype.h>

static uint64_t mix_text(uint64_t hash, const char *text)
{
    return hash_bytes(hash, text, strlen(text) + 1);
}

static bool has_prefix_and_capital(const char *name, const char *prefix)
{
    return starts_with(name, prefix) && isupper((unsigned char)name[strlen(prefix)]);
}

/* These calls wait by spinning, so ranks in one of them are seldom at the same instruction. */
static bool is_collective(const struct profile_function *function)
{
    static const char *const prefixes[] = {"MPI_", "PMPI_", "MPIX_", "nccl", "pnccl"};
    const char *name = function->name;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (has_prefix_and_capital(name, prefixes[i]))
            return true;
    bool in_gpu_runtime = starts_with(name, "cu") || starts_with(name, "hip");
    return in_gpu_runtime && strstr(name, "Synchronize") && !strchr(name, ':');
}

/* MPI calls back into the program, for a reduction or an error. That is a place of its own. */
static bool is_callback(const struct profile *profile, size_t frame, size_t collective)
{
    const struct profile_frame *frames = profile->frames;
    const struct profile_function *functions = profile->functions;
    const char *library = functions[frames[frame].function].library;
    return functions[frames[frame].function].own &&
           strcmp(library, functions[frames[collective].function].library) != 0 &&
           strcmp(library, functions[frames[frames[collective].parent].function].library) == 0 &&
           !strchr(functions[frames[frame].function].name, '@');
}

static struct place place_below(const struct profile *profile, const struct place *parent,
                                size_t index)
{
    const struct profile_frame *frame = &profile->frames[index];
    const struct profile_function *function = &profile->functions[frame->function];
    uint64_t name = mix_text(mix_text(HASH_SEED, function->name), function->library);
    /* Without a line, only the offset tells two calls in one function apart. */
    uint64_t spot = table_key(name, frame->line ? (uint64_t)frame->line : frame->offset);
    struct place place = *parent;
    place.exact = table_key(parent->exact, spot);
    if (parent->collective && !is_callback(profile, index, parent->collective))
        return place;
    place.collective = is_collective(function) ? index : 0;
    place.loose = table_key(parent->loose, place.collective ? name : spot);
    if (function->own && !place.collective)
        place.own = index;
    /* With no code of the user's, the call that entered libc says more than libc's own helpers. */
    bool within_libc =
        starts_with(function->library, "libc.") &&
        function->library == profile->functions[profile->frames[frame->parent].function].library;
    if (place.collective ||
        (place.own ? place.own == index || place.own == frame->parent : !within_libc))
        place.entry = index;
    return place;
}

struct place *places_of(const struct profile *profile)
{
    struct place *places = must_have(calloc(profile->frame_count, sizeof *places));
    for (size_t i = 1; i < profile->frame_count; i++)
        places[i] = place_below(profile, &places[profile->frames[i].parent], i);
    return places;
}

bool wait_is_idle(const struct profile_row *row, const struct profile_wait *wait)
{
    static const char *const kinds[] = {"condition", "futex", "semaphore", "poll", "sleep",
                                        "signal",    "queue", "barrier",   "other"};
    if ((row->state != STATE_WAITING && row->state != STATE_STOPPED) ||
        strstr(wait->remark, "state D"))
        return false;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(wait->kind, kinds[i]) == 0)
            return true;
    return starts_with(wait->call, "accept");
}

struct evidence {
    bool has_main, has_ranked_main, is_blocked, in_deadlock, same_stacks;
};

static void weigh_member(struct thread_group *group, struct evidence *evidence,
                         const struct holders *holders, const struct profile_row *row)
{
    const struct process_row *process = processes_find(holders->processes, row->process);
    const struct profile_wait *wait = &holders->profile->waits[row->wait];
    const struct holder_node *node = holders_node(holders, row);
    bool idle = wait_is_idle(row, wait);
    evidence->has_main |= row->tid == process->pid;
    evidence->has_ranked_main |= row->tid == process->pid && process->rank >= 0;
    evidence->in_deadlock |= node->in_deadlock;
    evidence->is_blocked |= !idle;
    group->blocks_others |= node->is_waited_for || row->holds_gil;
    group->is_active |=
        node->is_waited_for || row->state == STATE_RUNNING ||
        (!idle && strcmp(wait->kind, "join") != 0 && strcmp(wait->kind, "child") != 0);
}

static void judge(struct thread_group *group, const struct place *places,
                  const struct holders *holders, bool any_rank)
{
    struct evidence evidence = {.same_stacks = true};
    const struct place *first = &places[group->members[0]->frame];
    for (size_t i = 0; i < group->count; i++) {
        const struct profile_row *row = group->members[i];
        group->process_count += !i || row->process != group->members[i - 1]->process;
        evidence.same_stacks &= places[row->frame].exact == first->exact;
        weigh_member(group, &evidence, holders, row);
    }
    group->frame = group->members[0]->frame;
    if (!evidence.same_stacks && first->collective)
        group->frame = first->collective;
    group->depth = holders->profile->frames[group->frame].depth;
    /* Among ranks, the launcher's own processes are bystanders, and any rank may be the odd one. */
    bool leads = any_rank ? evidence.has_ranked_main : evidence.has_main && group->count == 1;
    bool works =
        leads || group->is_active || first->collective || (evidence.is_blocked && !any_rank);
    group->is_active |= evidence.has_ranked_main && !first->collective;
    group->urgency = evidence.in_deadlock ? URGENCY_DEADLOCK
                     : works              ? URGENCY_WORKING
                                          : URGENCY_IDLE;
}

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* Of threads that are alone in their places, one that is deep in calls is at work on something. */
static int odd_ones_first(const void *left, const void *right)
{
    const struct thread_group *a = left, *b = right;
    int order = compare(a->urgency, b->urgency);
    order = order ? order : compare(a->count, b->count);
    order = order ? order : compare(b->blocks_others, a->blocks_others);
    order = order ? order : compare(b->is_active, a->is_active);
    order = order ? order : compare(b->depth, a->depth);
    return order ? order : compare((uintptr_t)a->members[0], (uintptr_t)b->members[0]);
}

void thread_groups_find(struct thread_groups *groups, const struct holders *holders,
                        const struct place *places)
{
    const struct profile *profile = holders->profile;
    *groups = (struct thread_groups){0};
    struct table index = {0};
    bool any_rank = false;
    for (size_t i = 0; i < profile->row_count; i++) {
        const struct profile_row *row = &profile->rows[i];
        struct entry *entry = table_add(&index, table_key(places[row->frame].loose, 0));
        if (!entry->value) {
            MUST_APPEND(groups->items, groups->count);
            entry->value = groups->count;
        }
        struct thread_group *group = &groups->items[entry->value - 1];
        *MUST_APPEND(group->members, group->count) = row;
        any_rank |= processes_find(holders->processes, row->process)->rank >= 0;
    }
    table_free(&index);
    for (size_t i = 0; i < groups->count; i++)
        judge(&groups->items[i], places, holders, any_rank);
    if (groups->count)
        qsort(groups->items, groups->count, sizeof *groups->items, odd_ones_first);
}

void thread_groups_free(struct thread_groups *groups)
{
    for (size_t i = 0; i < groups->count; i++)
        free(groups->items[i].members);
    free(groups->items);
}
