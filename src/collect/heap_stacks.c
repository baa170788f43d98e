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

static void tell(struct heap_stacks *stacks, const struct raw_sample *sample,
                 const struct unwind_inputs *inputs, uint64_t key)
{
    size_t set = known_stack_set(sample->snapshot.registers);
    uint64_t identity = table_key(set, sample->opens);
    for (size_t i = 0; i < inputs->count; i++)
        identity = table_key(identity, value_at(&sample->snapshot, inputs->places[i]));
    uint32_t number = stacks->used + 1;
    if (number + inputs->count >= KNOWN_STACK_CELLS || table_add(&stacks->told, identity)->value++)
        return;
    union known_stack_cell *cell = &stacks->shared->cells[number];
    cell->head.older = stacks->shared->latest[set];
    cell->head.word_count = (uint32_t)inputs->count;
    cell->head.opens = sample->opens;
    for (size_t i = 0; i < inputs->count; i++) {
        cell[1 + i].word.place = inputs->places[i];
        cell[1 + i].word.value = value_at(&sample->snapshot, inputs->places[i]);
    }
    stacks->used = number + (uint32_t)inputs->count;
    table_add(&stacks->keys, number)->value = key;
    atomic_store(&stacks->shared->latest[set], number);
}

uint64_t heap_stacks_unwind(struct heap_stacks *stacks, struct collector *collector,
                            struct raw_sample *sample)
{
    /* The native words say nothing of Python's frames. */
    if (!stacks->shared || sample->python_size)
        return collector_unwind(collector, sample);
    struct unwind_inputs inputs;
    sample->snapshot.inputs = &inputs;
    uint64_t key = collector_unwind(collector, sample);
    sample->snapshot.inputs = NULL;
    heap_stacks_review(stacks, collector->space);
    if (inputs.are_all)
        tell(stacks, sample, &inputs, key);
    return key;
}

uint64_t heap_stacks_key(const struct heap_stacks *stacks, uint32_t number)
{
    const struct entry *entry = table_find(&stacks->keys, number);
    return entry ? entry->value : 0;
}

void heap_stacks_review(struct heap_stacks *stacks, const struct address_space *space)
{
    if (stacks->changes == address_space_changes(space))
        return;
    stacks->changes = address_space_changes(space);
    for (size_t i = 0; stacks->told.count && i < COUNT_OF(stacks->shared->latest); i++)
        atomic_store_explicit(&stacks->shared->latest[i], 0, memory_order_relaxed);
    table_free(&stacks->told);
}

void heap_stacks_free(struct heap_stacks *stacks)
{
    table_free(&stacks->keys);
    table_free(&stacks->told);
}
