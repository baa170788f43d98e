#include "target/heap/known_stacks.h"

#include "target/common/sampling.h"

enum { MOST_TRIES = 16 };

static bool has_words(const uint64_t *registers, size_t stack_size,
                      const union known_stack_cell *cell, const union known_stack_cell *end)
{
    for (; cell < end; cell++) {
        uint64_t place = *(const volatile uint64_t *)&cell->word.place, value;
        uint64_t offset = place - MACHINE_REGISTERS;
        if (place < MACHINE_REGISTERS)
            value = registers[place];
        else if (offset < stack_size && stack_size - offset >= sizeof value)
            __builtin_memcpy(&value, (const void *)(registers[MACHINE_SP] + offset), sizeof value);
        else
            return false;
        if (value != cell->word.value)
            return false;
    }
    return true;
}

uint32_t known_stack_find(const struct known_stacks *known,
                          const uint64_t registers[MACHINE_REGISTERS])
{
    uint32_t number =
        atomic_load_explicit(&known->latest[known_stack_set(registers)], memory_order_acquire);
    size_t stack_size = sampling_stack_size(registers[MACHINE_SP]);
    for (int tries = 0; tries < MOST_TRIES && number && number < KNOWN_STACK_CELLS; tries++) {
        const union known_stack_cell *cell = &known->cells[number];
        uint32_t count = *(const volatile uint32_t *)&cell->head.word_count;
        if (!count || count >= KNOWN_STACK_CELLS - number)
            return 0;
        if (has_words(registers, stack_size, cell + 1, cell + 1 + count))
            return number;
        number = cell->head.older;
    }
    return 0;
}
