#include "stacks/symbols.h"

#include "process/cfi.h"

#include <dwarf.h>
#include <inttypes.h>
#include <stdio.h>

static int by_start(const void *left, const void *right)
{
    const struct named_range *a = left, *b = right;
    if (a->range.start != b->range.start)
        return a->range.start < b->range.start ? -1 : 1;
    return a->preference - b->preference;
}

/* elfutils' own search is linear, which is too slow for a program the size of node. */
static void read_symbols(struct object *object)
{
    object->symbols_read = true;
    int count = object->module ? dwfl_module_getsymtab(object->module) : 0;
    for (int i = 1; i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr start;
        GElf_Word section;
        const char *name =
            dwfl_module_getsym_info(object->module, i, &symbol, &start, &section, NULL, NULL);
        int type = name ? GELF_ST_TYPE(symbol.st_info) : STT_NOTYPE;
        if (!name || !*name || section == SHN_UNDEF || (type != STT_FUNC && type != STT_GNU_IFUNC))
            continue;
        int preference = (GELF_ST_BIND(symbol.st_info) != STB_LOCAL) * 1024 -
                         (int)strspn(name, "_") * 128 - (int)strnlen(name, 127);
        *MUST_APPEND(object->symbols, object->symbol_count) =
            (struct named_range){{start, start + symbol.st_size}, name, preference};
    }
    if (object->symbol_count)
        qsort(object->symbols, object->symbol_count, sizeof *object->symbols, by_start);
}

static const struct named_range *last_symbol_before(struct object *object, uint64_t address)
{
    if (!object->symbols_read)
        read_symbols(object);
    size_t low = 0;
    for (size_t high = object->symbol_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (object->symbols[middle].range.start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &object->symbols[low - 1] : NULL;
}

struct file_space {
    struct space space;
    Elf *elf;
};

static bool find_segment(Elf *elf, uint32_t type, uint64_t address, GElf_Phdr *segment)
{
    for (int i = 0; gelf_getphdr(elf, i, segment); i++)
        if (segment->p_type == type &&
            (type != PT_LOAD || address - segment->p_vaddr < segment->p_filesz))
            return true;
    return false;
}

static size_t read_file(const struct space *space, uint64_t address, void *buffer, size_t length)
{
    Elf *elf = ((const struct file_space *)space)->elf;
    size_t size;
    GElf_Phdr segment;
    const char *bytes = elf_rawfile(elf, &size);
    if (!bytes || !find_segment(elf, PT_LOAD, address, &segment))
        return 0;
    uint64_t offset = address - segment.p_vaddr + segment.p_offset;
    length = offset < size ? MIN(length, size - offset) : 0;
    memcpy(buffer, bytes + MIN(offset, size), length);
    return length;
}

static const char *function_name(struct object *object, uint64_t address, struct naming *naming)
{
    const struct named_range *symbol = last_symbol_before(object, address);
    if (symbol && range_has(symbol->range, address))
        return symbol->name;
    GElf_Addr bias = 0;
    GElf_Phdr index;
    struct range function = {0};
    struct file_space file = {{read_file},
                              object->module ? dwfl_module_getelf(object->module, &bias) : NULL};
    if (file.elf && find_segment(file.elf, PT_GNU_EH_FRAME, 0, &index))
        function = cfi_function_at(&file.space, index.p_vaddr, address - bias);
    if (symbol && function.end && symbol->range.start == function.start + bias)
        return symbol->name;
    if (function.end)
        snprintf(naming->unnamed, sizeof naming->unnamed, "%.255s+%#" PRIx64, object->library,
                 function.start);
    else
        snprintf(naming->unnamed, sizeof naming->unnamed,
                 *object->library == '[' ? "%.255s" : "[%.255s]", object->library);
    return naming->unnamed;
}

static const char *die_name(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
    if (!name || *name != '_' || (name[1] != 'Z' && name[1] != 'R'))
        name = dwarf_diename(die);
    return name ? name : "[inlined]";
}

static struct place call_site(Dwarf_Die *unit, Dwarf_Die *inlined)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file = 0, line = 0;
    Dwarf_Files *files;
    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line);
    bool has_file = dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) == 0 &&
                    dwarf_getsrcfiles(unit, &files, NULL) == 0;
    return (struct place){NULL, has_file ? dwarf_filesrc(files, file, NULL, NULL) : NULL,
                          (int)line};
}

/* clang writes no address ranges by default, and this elfutils finds a unit by nothing else. */
static Dwarf_Die *find_unit(Dwfl_Module *module, uint64_t address, Dwarf_Addr *bias)
{
    Dwarf_Die *unit = dwfl_module_addrdie(module, address, bias);
    if (unit && dwarf_haspc(unit, address - *bias) > 0)
        return unit;
    Dwarf_Aranges *ranges;
    size_t count = 0;
    Dwarf *dwarf = dwfl_module_getdwarf(module, bias);
    if (!dwarf || (dwarf_getaranges(dwarf, &ranges, &count) == 0 && count))
        return NULL;
    for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));)
        if (dwarf_haspc(unit, address - *bias) > 0)
            break;
    return unit;
}

void symbols_name(struct object *object, uint64_t address, struct naming *naming)
{
    struct place here = {0};
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = object->module ? find_unit(object->module, address, &bias) : NULL;
    AUTO_FREE Dwarf_Die *innermost = NULL;
    AUTO_FREE Dwarf_Die *scopes = NULL;
    int count = 0;
    Dwarf_Line *line = unit ? dwarf_getsrc_die(unit, address - bias) : NULL;
    if (line && dwarf_lineno(line, &here.line) == 0)
        here.file = dwarf_linesrc(line, NULL, NULL);
    /* The first follows an inlined function to its definition; the second gives its callers. */
    if (unit && dwarf_getscopes(unit, address - bias, &innermost) > 0)
        count = dwarf_getscopes_die(innermost, &scopes);
    naming->count = 0;
    for (int i = 0; i < count && naming->count < DEEPEST_INLINING - 1; i++) {
        if (dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
            continue;
        here.symbol = die_name(&scopes[i]);
        naming->places[naming->count++] = here;
        here = call_site(unit, &scopes[i]);
    }
    here.symbol = function_name(object, address, naming);
    naming->places[naming->count++] = here;
}
