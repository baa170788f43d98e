#include "collect/heap_stacks.h"

#include "collect/unwinding.h"

static uint64_t value_at(const struct thread_snapshot *thread, uint64_t place)
{
    uint64_t value;
    if (place < MACHINE_REGISTERS)
        return thread->registers[place];
    memcpy(&value, thread->stack + (place - MACHINE_REGISTERS), sizeof value);
    return value;
}

static bool is_new(struct heap_stacks *stacks, const struct thread_snapshot *thread,
                   const struct unwind_inputs *inputs)
{
    uint64_t identity = known_stack_set(thread->registers);
    for (size_t i = 0; i < inputs->count; i++)
        identity = table_key(identity, value_at(thread, inputs->places[i]));
    return stacks->seen.count < KNOWN_STACK_CELLS && !table_add(&stacks->seen, identity)->value++;
}

static bool is_permanent(const struct loader_replay *replay, const struct native_stack *stack)
{
    for (size_t i = 0; i < stack->count; i++)
        if (!replay_is_permanent(replay, stack->frames[i].pc))
            return false;
    return true;
}

static void tell(struct heap_stacks *stacks, const struct thread_snapshot *thread,
                 const struct unwind_inputs *inputs, uint64_t key)
{
    size_t set = known_stack_set(thread->registers);
    uint32_t number = stacks->used + 1;
    if (number + inputs->count >= KNOWN_STACK_CELLS)
        return;
    union known_stack_cell *cell = &stacks->shared->cells[number];
    cell->head.older = stacks->shared->latest[set];
    cell->head.word_count = (uint32_t)inputs->count;
    for (size_t i = 0; i < inputs->count; i++) {
        cell[1 + i].word.place = inputs->places[i];
        cell[1 + i].word.value = value_at(thread, inputs->places[i]);
    }
    stacks->used = number + (uint32_t)inputs->count;
    table_add(&stacks->keys, number)->value = key;
    atomic_store(&stacks->shared->latest[set], number);
}

uint64_t heap_stacks_unwind(struct heap_stacks *stacks, const struct ring_reader *reader,
                            struct raw_sample *sample)
{
    /* The native words say nothing of Python's frames. */
    if (!stacks->shared || sample->python_size || !reader->replay.listed.count)
        return collector_unwind(reader->collector, sample);
    struct unwind_inputs inputs;
    sample->snapshot.inputs = &inputs;
    uint64_t key = collector_unwind(reader->collector, sample);
    sample->snapshot.inputs = NULL;
    if (inputs.are_all && is_new(stacks, &sample->snapshot, &inputs) &&
        is_permanent(&reader->replay, collector_latest_stack(reader->collector)))
        tell(stacks, &sample->snapshot, &inputs, key);
    return key;
}

uint64_t heap_stacks_key(const struct heap_stacks *stacks, uint32_t number)
{
    const struct entry *entry = table_find(&stacks->keys, number);
    return entry ? entry->value : 0;
}

void heap_stacks_free(struct heap_stacks *stacks)
{
    table_free(&stacks->keys);
    table_free(&stacks->seen);
}
