#include "stacks/debug_info.h"

#include "base/table.h"

#include <dwarf.h>

enum { DEEPEST_NESTING = 256, COMPRESSED_BY_ZSTD = 2 };

/* A function, or a call that was inlined into one. */
struct scope {
    void *entry;     /* the address of its DIE */
    uint32_t caller; /* plus one */
};

struct unit {
    Dwarf_Die die; /* of a split unit, the skeleton, which has the lines */
    bool indexed;
    struct Dwarf_CU *owner; /* of the scopes */
    struct scope *scopes;   /* a caller comes before what it calls */
    size_t scope_count;
    struct range_index ranges;
    struct line_table lines;
};

/* The linker leaves the ranges of code that it dropped at address 0, or nearly so. */
static bool add_ranges(struct range_index *index, Dwarf_Die *die, size_t value)
{
    size_t before = index->count;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start > 1)
            range_index_add(index, (struct range){start, end}, (uint32_t)value);
    return index->count > before;
}

/* libdw leaves a section that it cannot decompress as it is, and goes on without it. */
static bool has_zstd_left(Elf *elf)
{
    GElf_Chdr compression;
    GElf_Shdr header;
    static const char *const needed[] = {".debug_info", ".debug_abbrev",   ".debug_line",
                                         ".debug_str",  ".debug_line_str", ".debug_rnglists"};
    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        Elf_Scn *section = elf_section_named(elf, needed[i], &header);
        if (section && header.sh_flags & SHF_COMPRESSED && gelf_getchdr(section, &compression) &&
            compression.ch_type == COMPRESSED_BY_ZSTD)
            return true;
    }
    return false;
}

static const char *find_trouble(const struct debug_info *info)
{
    GElf_Shdr header;
    Elf *elf = info->dwarf ? dwarf_getelf(info->dwarf) : info->module->elf;
    if (has_zstd_left(elf))
        return "it is compressed with zstd, which this libelf cannot read; use elfutils 0.189 or "
               "later, or `objcopy --decompress-debug-sections`";
    if (!info->unit_count && elf_section_named(elf, ".debug_info", &header))
        return "it is damaged, or in a form that this libdw does not know";
    if (!info->dwarf && info->module->found_debug_file)
        return "its separate debug file is damaged, or in a form that this libdw does not know, "
               "such as zstd before elfutils 0.189";
    if (info->dwarf && elf_section_named(elf, ".gnu_debugaltlink", &header) &&
        !dwarf_getalt(info->dwarf))
        return "the file that its .gnu_debugaltlink names is missing; install that too";
    return NULL;
}

/* The units' own ranges are used, because .debug_aranges leaves out all that clang compiled. */
void debug_info_open(struct debug_info *info, const struct dwarf_module *module)
{
    Dwarf_Addr bias = 0;
    *info = (struct debug_info){.module = module};
    info->dwarf = module->module ? dwfl_module_getdwarf(module->module, &bias) : NULL;
    info->bias = bias - module->bias;
    /* libdw would try that name again by itself, for the file that .gnu_debugaltlink names. */
    if (module->met_special_file) {
        info->dwarf = NULL;
        info->trouble = "a FIFO or a device has the name of its separate debug file";
        return;
    }
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL;
         info->dwarf && dwarf_get_units(info->dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;) {
        if (!die.addr)
            continue;
        add_ranges(&info->unit_ranges, &die, info->unit_count);
        MUST_APPEND(info->units, info->unit_count)->die = die;
        if (info->unit_count % 64 == 0)
            elf_view_release(module->view);
    }
    range_index_sort(&info->unit_ranges);
    info->trouble = find_trouble(info);
}

void debug_info_close(struct debug_info *info)
{
    for (size_t i = 0; i < info->unit_count; i++) {
        free(info->units[i].scopes);
        free(info->units[i].ranges.items);
        line_table_free(&info->units[i].lines);
    }
    line_reader_close(&info->line_reader);
    free(info->units);
    free(info->unit_ranges.items);
}

static bool may_hold_code(int tag)
{
    static const int tags[] = {
        DW_TAG_subprogram,     DW_TAG_inlined_subroutine, DW_TAG_lexical_block,   DW_TAG_namespace,
        DW_TAG_structure_type, DW_TAG_class_type,         DW_TAG_union_type,      DW_TAG_module,
        DW_TAG_try_block,      DW_TAG_catch_block,        DW_TAG_enumeration_type};
    for (size_t i = 0; i < COUNT_OF(tags); i++)
        if (tags[i] == tag)
            return true;
    return false;
}

/* Returns the scope that what lies under the DIE is inlined into, plus one. */
static uint32_t add_scope(struct unit *unit, Dwarf_Die *die, int tag, uint32_t caller)
{
    if (tag != DW_TAG_subprogram && tag != DW_TAG_inlined_subroutine)
        return caller;
    if (tag == DW_TAG_inlined_subroutine && !caller)
        return 0;
    if (!add_ranges(&unit->ranges, die, unit->scope_count))
        return tag == DW_TAG_subprogram ? 0 : caller;
    *MUST_APPEND(unit->scopes, unit->scope_count) =
        (struct scope){die->addr, tag == DW_TAG_subprogram ? 0 : caller};
    return (uint32_t)unit->scope_count;
}

static void add_scopes(struct unit *unit, Dwarf_Die *top)
{
    Dwarf_Die path[DEEPEST_NESTING];
    uint32_t callers[DEEPEST_NESTING] = {0};
    size_t depth = dwarf_child(top, &path[0]) == 0;
    while (depth) {
        Dwarf_Die *die = &path[depth - 1];
        int tag = dwarf_tag(die);
        if (may_hold_code(tag) && depth < DEEPEST_NESTING) {
            callers[depth] = add_scope(unit, die, tag, callers[depth - 1]);
            if (dwarf_child(die, &path[depth]) == 0) {
                depth++;
                continue;
            }
        }
        while (depth && dwarf_siblingof(&path[depth - 1], &path[depth - 1]) != 0)
            depth--;
    }
}

static bool may_open_split_unit(const struct debug_info *info, Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr(die, DW_AT_dwo_name, &attribute));
    name = name ? name : dwarf_formstring(dwarf_attr(die, DW_AT_GNU_dwo_name, &attribute));
    const char *folder = dwarf_formstring(dwarf_attr(die, DW_AT_comp_dir, &attribute));
    const char *path = NULL, *debug_path = NULL;
    dwfl_module_info(info->module->module, NULL, NULL, NULL, NULL, NULL, &path, &debug_path);
    path = debug_path ? debug_path : path;
    return name && path && !is_special_beside(path, NULL, name, "") &&
           !is_special_beside(path, folder, name, "") &&
           !is_special_beside(path, NULL, file_name(path), ".dwp");
}

static void index_unit(struct debug_info *info, struct unit *unit)
{
    uint8_t type = 0;
    Dwarf_Die split = {0}, *top = &unit->die;
    dwarf_cu_info(unit->die.cu, NULL, &type, NULL, NULL, NULL, NULL, NULL);
    if (type == DW_UT_skeleton && may_open_split_unit(info, &unit->die))
        dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
    if (type == DW_UT_skeleton && split.addr)
        top = &split;
    else if (type == DW_UT_skeleton && !info->trouble)
        info->trouble =
            "a .dwo file is missing or out of date, so inlined calls are not shown; put "
            "it where it was built (a .dwp package takes elfutils 0.191)";
    unit->owner = top->cu;
    unit->indexed = true;
    add_scopes(unit, top);
    range_index_sort(&unit->ranges);
    line_table_read(&unit->lines, &info->line_reader, &unit->die);
}

static const char *die_name(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
    if (!name || *name != '_' || (name[1] != 'Z' && name[1] != 'R'))
        name = dwarf_diename(die);
    return name;
}

static struct source_place call_site(const struct unit *unit, Dwarf_Die *inlined)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file = UINT64_MAX, line = 0;
    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line);
    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file);
    return (struct source_place){NULL, line_table_file(&unit->lines, file), (int)line};
}

size_t debug_info_places(struct debug_info *info, uint64_t address, struct source_place *places)
{
    address -= info->bias;
    const struct indexed_range *found = range_index_find(&info->unit_ranges, address);
    if (!found)
        return 0;
    struct unit *unit = &info->units[found->value];
    if (!unit->indexed) {
        index_unit(info, unit);
        elf_view_release(info->module->view);
    }
    struct source_place here = {0};
    const struct line_row *row = line_table_find(&unit->lines, address);
    if (row)
        here = (struct source_place){NULL, line_table_file(&unit->lines, row->file), row->line};
    size_t count = 0;
    found = range_index_find(&unit->ranges, address);
    for (uint32_t at = found ? found->value + 1 : 0; at; at = unit->scopes[at - 1].caller) {
        Dwarf_Die die = {.addr = unit->scopes[at - 1].entry, .cu = unit->owner};
        here.symbol = die_name(&die);
        if (!unit->scopes[at - 1].caller)
            break;
        here.symbol = here.symbol ? here.symbol : "[inlined]";
        if (count < MOST_INLINED - 1)
            places[count++] = here;
        here = call_site(unit, &die);
    }
    places[count++] = here;
    return count;
}
