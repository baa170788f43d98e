#include "stacks/symbol_index.h"

#include "base/table.h"
#include "stacks/sorted.h"

enum { SYMBOLS_BETWEEN_RELEASES = 1 << 16, NUMBER_BITS = 26 };

#define NUMBER_MASK ((UINT64_C(1) << NUMBER_BITS) - 1)

/* NULL for anything but a function. The name's text is not read, which spares its pages. */
static const char *read_symbol(const struct dwarf_module *module, uint64_t number, GElf_Sym *symbol)
{
    GElf_Addr start;
    GElf_Word section;
    const char *name =
        dwfl_module_getsym_info(module->module, (int)number, symbol, &start, &section, NULL, NULL);
    if (!name || !symbol->st_name || section == SHN_UNDEF)
        return NULL;
    symbol->st_value = start - module->bias;
    int type = GELF_ST_TYPE(symbol->st_info);
    return type == STT_FUNC || type == STT_GNU_IFUNC ? name : NULL;
}

void symbol_index_read(struct symbol_index *index, const struct dwarf_module *module)
{
    int count = module->module ? dwfl_module_getsymtab(module->module) : 0;
    for (uint64_t i = 1; count > 0 && i < MIN((uint64_t)count, NUMBER_MASK); i++) {
        GElf_Sym symbol;
        if (i % SYMBOLS_BETWEEN_RELEASES == 0)
            elf_view_release(module->view);
        if (!read_symbol(module, i, &symbol))
            continue;
        uint64_t start = symbol.st_value - module->view->file->extent.start;
        if (start >> (64 - NUMBER_BITS) == 0)
            *MUST_APPEND(index->items, index->count) = start << NUMBER_BITS | i;
    }
    if (index->count)
        qsort(index->items, index->count, sizeof *index->items, compare_first_words);
}

/* Among aliases, the public one with the plainest name. */
static int preference(const GElf_Sym *symbol, const char *name)
{
    return (GELF_ST_BIND(symbol->st_info) != STB_LOCAL) * 1024 - (int)strspn(name, "_") * 128 -
           (int)strnlen(name, 127);
}

const char *symbol_index_find(const struct symbol_index *index, const struct dwarf_module *module,
                              uint64_t address, struct range *range)
{
    uint64_t wanted = address - module->view->file->extent.start;
    size_t low = count_up_to(index->items, index->count, sizeof *index->items,
                             wanted << NUMBER_BITS | NUMBER_MASK);
    const char *best = NULL;
    int best_preference = 0;
    *range = (struct range){0};
    for (size_t at = low;
         at && index->items[at - 1] >> NUMBER_BITS == index->items[low - 1] >> NUMBER_BITS; at--) {
        GElf_Sym symbol;
        const char *name = read_symbol(module, index->items[at - 1] & NUMBER_MASK, &symbol);
        if (!name)
            continue;
        *range = (struct range){symbol.st_value, MAX(range->end, symbol.st_value + symbol.st_size)};
        if (!best || preference(&symbol, name) > best_preference) {
            best = name;
            best_preference = preference(&symbol, name);
        }
    }
    return best;
}
