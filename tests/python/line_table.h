/* Searches a line table that is in our own memory. */
#ifndef PERCH_TESTS_PYTHON_LINE_TABLE_H
#define PERCH_TESTS_PYTHON_LINE_TABLE_H

#include "stacks/python/layouts.h"
#include "target/python/lines.h"

/* Every table is at the same address, as that of code which is made and freed may be. */
enum { TABLE_AT = 4096 };

struct line_table {
    struct python_memory memory;
    const unsigned char *bytes;
    uint64_t size;
};

static inline const unsigned char *view_table(struct python_memory *memory, uint64_t address,
                                              size_t size)
{
    const struct line_table *table = (const struct line_table *)memory;
    uint64_t length_at = TABLE_AT + memory->interpreter->layout.object_size;
    uint64_t at = address - length_at - 16;
    if (address == length_at)
        return (const unsigned char *)&table->size;
    return at <= table->size && size <= table->size - at ? table->bytes + at : NULL;
}

static inline int32_t line_in_table(unsigned minor, const unsigned char *bytes, size_t size,
                                    int32_t first_line, uint64_t offset)
{
    static struct python_line_cache cache;
    struct python_interpreter interpreter = {0};
    struct line_table table = {{view_table, &interpreter}, bytes, size};
    cache.allowance = 1 << 20;
    return python_layout_of(minor, false, &interpreter.layout)
               ? python_line(&table.memory, &cache, TABLE_AT, first_line, offset)
               : 0;
}

#endif
