/* A file's function symbols by address. libdwfl's own lookup reads the whole table each time. */
#ifndef PERCH_STACKS_SYMBOL_INDEX_H
#define PERCH_STACKS_SYMBOL_INDEX_H

#include "stacks/dwarf_module.h"

struct symbol_index {
    /* Each has the start, counted from the file's lowest address, above the symbol's number. */
    uint64_t *items;
    size_t count;
};

void symbol_index_read(struct symbol_index *index, const struct dwarf_module *module);

/* The best name of the last function that starts at or before the address, or NULL. */
const char *symbol_index_find(const struct symbol_index *index, const struct dwarf_module *module,
                              uint64_t address, struct range *range);

#endif
