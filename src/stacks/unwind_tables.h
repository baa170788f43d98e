/* What the store's thread reads of a file: all that takes no DWARF and no waiting. */
#ifndef PERCH_STACKS_UNWIND_TABLES_H
#define PERCH_STACKS_UNWIND_TABLES_H

#include "stacks/go_table.h"
#include "stacks/symbol_index.h"

struct unwind_tables {
    struct dwarf_module module;
    struct go_table go;
    struct symbol_index symbols;
    bool has_symbols;
    unsigned lookups;
};

/* NULL if there is no file, or it cannot be read. */
struct unwind_tables *unwind_tables_of(struct elf_file *file);
void unwind_tables_free(struct unwind_tables *tables);

/* The symbol around an address, with its version, or NULL. */
const char *unwind_tables_symbol(struct unwind_tables *tables, uint64_t address,
                                 struct range *range);

/* The function around an address by the file's .eh_frame, or an empty range. */
struct range eh_frame_function(const struct elf_view *view, uint64_t address);

#endif
