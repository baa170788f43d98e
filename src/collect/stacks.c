#include "collect/stacks.h"

#include "base/text.h"
#include "collect/heap.h"
#include "stacks/symbols.h"

#include <math.h>

enum { REMEMBERED_STACKS = 4096, STACKS_PER_PLACE = 8 };

void stacks_init(struct stacks *stacks, struct collector *collector)
{
    *stacks = (struct stacks){.collector = collector};
    objects_init(&stacks->unwinder.objects, collector->pid);
}

void stacks_free(struct stacks *stacks)
{
    objects_free(&stacks->unwinder.objects);
    jit_map_free(&stacks->jit);
    table_free(&stacks->frames);
    table_free(&stacks->addresses);
    table_free(&stacks->tally_index);
    free(stacks->tallies);
    for (size_t i = 0; stacks->remembered && i < REMEMBERED_STACKS; i++)
        free(stacks->remembered[i].returns);
    free(stacks->remembered);
}

void stacks_refresh(struct stacks *stacks)
{
    /* Reading the maps holds up the target's own mmap calls, so a large list is read less often. */
    struct objects *objects = &stacks->unwinder.objects;
    objects_refresh(objects, 15 * MILLISECOND + objects->maps.count * 100 * MICROSECOND);
}

static int64_t frame_for(struct stacks *stacks, int64_t parent, const char *library,
                         struct place place, bool inlined)
{
    struct recording *recording = stacks->collector->recording;
    int64_t function = recording_function(recording, place.symbol, library);
    uint64_t key = table_key(table_key((uint64_t)parent, (uint64_t)function),
                             (uint64_t)place.line * 2 + inlined);
    struct entry *entry = table_add(&stacks->frames, key);
    if (!entry->value) {
        AUTO_FREE char *file = place.file ? text_clean(must_have(strdup(place.file))) : NULL;
        entry->value = (uint64_t)db_run(recording, "INSERT INTO frames VALUES (NULL,?,?,?,?,?,NULL,NULL)",
                                        "nitni", parent ? parent : -1, function, file,
                                        (int64_t)(file ? place.line : -1), (int64_t)inlined);
    }
    return (int64_t)entry->value;
}

static int64_t descend(struct stacks *stacks, int64_t parent, uint64_t address)
{
    struct object *object = objects_at(&stacks->unwinder.objects, address);
    /* The heap tool's own frames are no part of the program's stack. */
    if (object && strcmp(object->library, "libperch-heap.so") == 0 &&
        stacks->collector->kind == &heap_kind)
        return parent;
    const char *jit_name = object && object->module
                               ? NULL
                               : jit_map_find(&stacks->jit, stacks->collector->pid, address);
    if (jit_name || !object)
        return frame_for(stacks, parent, jit_name ? "[jit]" : "",
                         (struct place){.symbol = jit_name ? jit_name : "[unknown]"}, false);
    struct naming naming;
    symbols_name(object, address, &naming);
    for (size_t i = naming.count; i-- > 0;) {
        /* A debug file's symbols carry their versions. */
        AUTO_FREE char *plain =
            must_have(strndup(naming.places[i].symbol, strcspn(naming.places[i].symbol, "@")));
        naming.places[i].symbol = plain;
        parent = frame_for(stacks, parent, object->library, naming.places[i], i + 1 < naming.count);
    }
    return parent;
}

static int64_t intern(struct stacks *stacks, const struct backtrace *trace)
{
    int64_t frame = 0;
    if (trace->truncated)
        frame = frame_for(stacks, 0, "", (struct place){.symbol = "[truncated]"}, false);
    for (size_t i = trace->count; i-- > 0;) {
        uint64_t key = table_key(table_key((uint64_t)frame, trace->addresses[i]),
                                 stacks->unwinder.objects.generation);
        struct entry *entry = table_add(&stacks->addresses, key);
        if (!entry->value)
            entry->value = (uint64_t)descend(stacks, frame, trace->addresses[i]);
        frame = (int64_t)entry->value;
    }
    return frame ? frame : frame_for(stacks, 0, "", (struct place){.symbol = "[unknown]"}, false);
}

static bool matches(const struct remembered_stack *stack, const struct snapshot *snapshot)
{
    for (const struct stack_word *word = stack->returns;
         word < stack->returns + stack->return_count; word++)
        if (word->offset + sizeof word->value > snapshot->stack_size ||
            memcmp(snapshot->stack + word->offset, &word->value, sizeof word->value) != 0)
            return false;
    return true;
}

/* Only a stack whose every return address was read from it can be recognised by them. */
static void remember(struct remembered_stack *set, uint64_t key, int64_t frame,
                     const struct backtrace *trace)
{
    if (trace->truncated || trace->return_count + 1 < trace->count)
        return;
    free(set[STACKS_PER_PLACE - 1].returns);
    memmove(set + 1, set, (STACKS_PER_PLACE - 1) * sizeof *set);
    size_t size = trace->return_count * sizeof *trace->returns;
    *set = (struct remembered_stack){
        key, frame, memcpy(must_have(malloc(size + 1)), trace->returns, size), trace->return_count};
}

/* Unwinding costs tens of microseconds, and the same stacks come up over and over. */
static int64_t find_frame(struct stacks *stacks, const struct snapshot *snapshot)
{
    if (!stacks->remembered)
        stacks->remembered = must_have(calloc(REMEMBERED_STACKS, sizeof *stacks->remembered));
    uint64_t key =
        table_key(table_key(snapshot->registers[MACHINE_PC], snapshot->registers[MACHINE_SP]),
                  stacks->unwinder.objects.generation);
    struct remembered_stack *set =
        stacks->remembered + (key >> 32) * STACKS_PER_PLACE % REMEMBERED_STACKS;
    for (size_t i = 0; i < STACKS_PER_PLACE; i++)
        if (set[i].key == key && matches(&set[i], snapshot))
            return set[i].frame;
    struct backtrace trace;
    unwind(&stacks->unwinder, snapshot, &trace);
    int64_t frame = intern(stacks, &trace);
    remember(set, key, frame, &trace);
    return frame;
}

size_t stacks_tally(struct stacks *stacks, pid_t tid, const struct snapshot *snapshot)
{
    int64_t frame = find_frame(stacks, snapshot);
    struct entry *entry =
        table_add(&stacks->tally_index, table_key((uint64_t)frame, (uint64_t)tid));
    if (!entry->value) {
        *MUST_APPEND(stacks->tallies, stacks->tally_count) =
            (struct tally){.row = -1, .frame = frame, .tid = tid};
        entry->value = stacks->tally_count;
    }
    return entry->value - 1;
}

static int64_t whole(double value)
{
    return llround(fmin(fmax(value, 0), 0x1p56));
}

void stacks_save(struct stacks *stacks)
{
    for (size_t i = 0; i < stacks->tally_count; i++) {
        struct tally *tally = &stacks->tallies[i];
        if (tally->changed)
            tally->row = db_run(
                stacks->collector->recording,
                "INSERT OR REPLACE INTO samples VALUES (?,?,?,?,?,?,?,?,NULL,NULL,0,0)", "niiiiiii", tally->row,
                stacks->collector->process, (int64_t)tally->tid, tally->frame, whole(tally->count),
                whole(tally->weight), whole(tally->live_count), whole(tally->live_weight));
        tally->changed = false;
    }
}
