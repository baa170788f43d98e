#include "stacks/unwind_tables.h"

#include "base/table.h"
#include "process/cfi.h"
#include "stacks/unwinder.h"

enum { LOOKUPS_BETWEEN_RELEASES = 32 };

struct unwind_tables *unwind_tables_of(struct elf_file *file)
{
    if (!file || !elf_view_is_intact(&file->unwinding))
        return NULL;
    if (!file->tables) {
        file->tables = must_have(calloc(1, sizeof *file->tables));
        dwarf_module_open(&file->tables->module, &file->unwinding, false);
        go_table_find(&file->tables->go, &file->unwinding, file->tables->module.elf);
    }
    if (++file->tables->lookups % LOOKUPS_BETWEEN_RELEASES == 0)
        elf_view_release(&file->unwinding);
    return file->tables;
}

void unwind_tables_free(struct unwind_tables *tables)
{
    if (!tables)
        return;
    dwarf_module_close(&tables->module);
    free(tables->symbols.items);
    free(tables);
}

struct range eh_frame_function(const struct elf_view *view, uint64_t address)
{
    const Elf64_Phdr *index = elf_file_segment(view->file, PT_GNU_EH_FRAME, 0);
    return index ? cfi_function_at(&view->space, index->p_vaddr, address) : (struct range){0};
}

struct range location_function(const struct location *location)
{
    struct go_function function;
    const struct unwind_tables *tables = unwind_tables_of(location->file);
    if (!tables)
        return (struct range){0};
    return go_function_at(&tables->go, location->address, &function)
               ? function.range
               : eh_frame_function(&location->file->unwinding, location->address);
}

size_t location_read_code(const struct location *location, uint64_t address, void *buffer,
                          size_t length)
{
    if (!location->file || !elf_view_is_intact(&location->file->unwinding))
        return 0;
    const struct space *space = &location->file->unwinding.space;
    return space->read_some(space, address, buffer, length);
}

const char *unwind_tables_symbol(struct unwind_tables *tables, uint64_t address,
                                 struct range *range)
{
    struct go_function function;
    if (go_function_at(&tables->go, address, &function)) {
        *range = function.range;
        return function.name;
    }
    if (!tables->has_symbols)
        symbol_index_read(&tables->symbols, &tables->module);
    tables->has_symbols = true;
    const char *symbol = symbol_index_find(&tables->symbols, &tables->module, address, range);
    if (symbol && range->start == range->end) {
        /* A symbol from assembly may have no size. */
        struct range described = eh_frame_function(tables->module.view, address);
        *range = described.start == range->start ? described : *range;
    }
    return symbol && range_has(*range, address) ? symbol : NULL;
}

const char *location_symbol(const struct location *location)
{
    if (!location->symbol) {
        struct unwind_tables *tables = unwind_tables_of(location->file);
        struct range range;
        const char *symbol =
            tables ? unwind_tables_symbol(tables, location->address, &range) : NULL;
        symbol = symbol ? symbol : "";
        ((struct location *)location)->symbol = must_have(strndup(symbol, strcspn(symbol, "@")));
    }
    return location->symbol;
}
