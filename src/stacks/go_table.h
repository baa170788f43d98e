/*
 * The table that a Go program keeps for its own tracebacks, as laid out since Go 1.18. Stripping
 * leaves it in. It gives names, lines, inlined calls and the size of each frame.
 */
#ifndef PERCH_STACKS_GO_TABLE_H
#define PERCH_STACKS_GO_TABLE_H

#include "stacks/elf_file.h"
#include "stacks/namer.h"

struct go_bytes {
    const unsigned char *start;
    size_t size;
};

struct go_table {
    size_t function_count; /* 0 if the file has no table */
    bool since_1_20;
    unsigned instruction_step;
    uint64_t text;
    struct go_bytes names, units, files, values, functions, function_data;
};

struct go_function {
    struct range range;
    const char *name;
    bool switches_stack;
    size_t record; /* its offset in `functions` */
};

void go_table_find(struct go_table *table, const struct elf_view *view, Elf *elf);

/* Takes the table that starts at these bytes. `text` is 0 for what its own header says. */
bool go_table_parse(struct go_table *table, struct go_bytes bytes, uint64_t text);

bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *function);

/* How far the function has moved the stack pointer at this address, or -1. */
int32_t go_frame_size(const struct go_table *table, const struct go_function *function,
                      uint64_t address);

/* Fills up to MOST_INLINED places, innermost first, and returns how many. */
size_t go_places(const struct go_table *table, const struct go_function *function, uint64_t address,
                 struct source_place *places);

#endif
