#include "patch/module_code.h"

#include "base/table.h"
#include "stacks/unwind_tables.h"

#include <dwarf.h>
#include <limits.h>

const char *module_short_name(const struct module *module)
{
    const char *name = file_name(*module->name ? module->name : module->path);
    return starts_with(name, "ld-musl-") ? "libc.so" : name;
}

bool module_code_is_code(const struct module_code *code, uint64_t address)
{
    const Elf64_Phdr *segment = elf_file_segment(code->file, PT_LOAD, address);
    return segment && segment->p_flags & PF_X;
}

/* Of aliases, the public one with the plainest name comes first. */
static int by_start(const void *left, const void *right)
{
    const struct code_symbol *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->is_local != b->is_local)
        return a->is_local - b->is_local;
    int underscores = (int)strspn(a->name, "_") - (int)strspn(b->name, "_");
    int length = (int)strcspn(a->name, "@") - (int)strcspn(b->name, "@");
    return underscores ? underscores : length ? length : strcmp(a->name, b->name);
}

static void read_symbols(struct module_code *code)
{
    int count = dwfl_module_getsymtab(code->dwarf.module);
    for (int i = 1; i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr start;
        GElf_Word section;
        const char *name =
            dwfl_module_getsym_info(code->dwarf.module, i, &symbol, &start, &section, NULL, NULL);
        if (!name || !*name || section == SHN_UNDEF || section == SHN_ABS)
            continue;
        unsigned char type = GELF_ST_TYPE(symbol.st_info);
        start -= code->dwarf.bias;
        if ((type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) &&
            module_code_is_code(code, start))
            *MUST_APPEND(code->symbols, code->symbol_count) = (struct code_symbol){
                start, symbol.st_size, name, type, GELF_ST_BIND(symbol.st_info) == STB_LOCAL};
    }
    if (code->symbols)
        qsort(code->symbols, code->symbol_count, sizeof *code->symbols, by_start);
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct code_symbol *)left)->name,
                  ((const struct code_symbol *)right)->name);
}

static void index_fragments(struct module_code *code)
{
    for (size_t i = 0; i < code->symbol_count; i++)
        if (strchr(code->symbols[i].name, '.') && is_fragment(code->symbols[i].name))
            *MUST_APPEND(code->fragments, code->fragment_count) = code->symbols[i];
    if (code->fragments)
        qsort(code->fragments, code->fragment_count, sizeof *code->fragments, by_name);
}

bool module_code_open(struct module_code *code, struct file_finder *finder, const struct maps *maps,
                      const struct module *module)
{
    const struct mapping *mapping = maps_find(maps, module->image.extent.start);
    struct elf_file *file = mapping && mapping->inode ? find_mapped_file(finder, mapping) : NULL;
    if (!file || !elf_view_is_intact(&file->unwinding))
        return false;
    *code = (struct module_code){.name = module_short_name(module),
                                 .bias = module->image.bias,
                                 .file = file,
                                 .view = &file->unwinding};
    dwarf_module_open(&code->dwarf, code->view, false);
    if (code->dwarf.module)
        read_symbols(code);
    index_fragments(code);
    return true;
}

void module_code_close(struct module_code *code)
{
    dwarf_module_close(&code->dwarf);
    elf_view_release(code->view);
    free(code->symbols);
    free(code->fragments);
}

/* The index of the first symbol that starts behind `address`. */
static size_t module_code_next_symbol(const struct module_code *code, uint64_t address)
{
    size_t low = 0;
    for (size_t high = code->symbol_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (code->symbols[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct code_symbol *module_code_function_at(const struct module_code *code, uint64_t address)
{
    enum { MOST_LABELS = 64 };
    size_t next = module_code_next_symbol(code, address);
    for (size_t at = next; at && next - at < MOST_LABELS; at--) {
        const struct code_symbol *symbol = &code->symbols[at - 1];
        if (symbol->type != STT_NOTYPE && symbol->size)
            return address - symbol->start < symbol->size ? symbol : NULL;
    }
    return NULL;
}

struct range module_code_extent_at(const struct module_code *code, uint64_t address)
{
    const struct code_symbol *symbol = module_code_function_at(code, address);
    return symbol ? (struct range){symbol->start, symbol->start + symbol->size}
                  : eh_frame_function(code->view, address);
}

bool module_code_defines(const struct module_code *code, const char *name)
{
    size_t length = strcspn(name, "*");
    for (size_t i = 0; i < code->symbol_count; i++) {
        const char *other = code->symbols[i].name;
        if (strncmp(other, name, length) == 0 &&
            (name[length] || !other[length] || other[length] == '@'))
            return true;
    }
    return false;
}

bool is_fragment(const char *name)
{
    static const char *const marks[] = {".cold", ".warm", ".split", ".__part", ".eh"};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        for (const char *at = name; (at = strstr(at, marks[i]));) {
            at += strlen(marks[i]);
            if (!*at || *at == '.')
                return true;
        }
    return false;
}

/* The first fragment that sorts no lower than the name with `next` behind it. */
static const struct code_symbol *first_fragment(const struct module_code *code, const char *name,
                                                unsigned char next)
{
    size_t low = 0, length = strcspn(name, "@");
    for (size_t high = code->fragment_count; low < high;) {
        size_t middle = (low + high) / 2;
        const char *other = code->fragments[middle].name;
        if ((strncmp(other, name, length) ?: (unsigned char)other[length] - next) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return code->fragments ? code->fragments + low : NULL;
}

const struct code_symbol *module_code_fragments(const struct module_code *code, const char *name,
                                                const struct code_symbol **end)
{
    *end = first_fragment(code, name, '.' + 1);
    return first_fragment(code, name, '.');
}

static bool returns_to_caller(Dwarf_Frame *frame, int column)
{
    Dwarf_Op room[3], *steps;
    size_t count;
    return dwarf_frame_register(frame, column, room, &steps, &count) == 0 && count == 2 &&
           steps[0].atom == DW_OP_call_frame_cfa && steps[1].atom == DW_OP_plus_uconst &&
           (int64_t)steps[1].number == -(int64_t)sizeof(uint64_t);
}

static bool read_row(Dwarf_CFI *table, uint64_t address, struct frame_row *row)
{
    AUTO_FREE Dwarf_Frame *frame = NULL;
    Dwarf_Op *cfa;
    size_t count;
    bool is_signal;
    if (!table || dwarf_cfi_addrframe(table, address, &frame) != 0)
        return false;
    int column = dwarf_frame_info(frame, NULL, &row->range.end, &is_signal);
    if (column < 0 || dwarf_frame_cfa(frame, &cfa, &count) != 0)
        return false;
    bool simple = count == 1 && cfa->atom == DW_OP_bregx;
    row->range.start = address;
    row->base = simple ? (unsigned)cfa->number : UINT_MAX;
    row->offset = simple ? (int64_t)cfa->number2 : 0;
    row->has_caller = !is_signal && returns_to_caller(frame, column);
    return true;
}

bool module_code_frame_at(const struct module_code *code, uint64_t address, struct frame_row *row)
{
    Dwarf_Addr bias;
    return read_row(dwfl_module_eh_cfi(code->dwarf.module, &bias), address, row) ||
           read_row(dwfl_module_dwarf_cfi(code->dwarf.module, &bias), address, row);
}
