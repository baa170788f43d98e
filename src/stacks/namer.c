#include "stacks/namer.h"

#include "base/table.h"
#include "stacks/debug_info.h"
#include "stacks/go_table.h"
#include "stacks/symbol_index.h"
#include "stacks/unwind_tables.h"

#include <inttypes.h>
#include <stdio.h>

enum { NAMES_BETWEEN_RELEASES = 32 };

struct named_file {
    struct dwarf_module module;
    struct symbol_index symbols;
    struct debug_info debug;
    struct go_table go;
    unsigned names_given;
};

struct namer {
    struct table files;
    char *symbol; /* the last one that had to be put together */
    char caveat[640];
};

struct namer *namer_new(void)
{
    return must_have(calloc(1, sizeof(struct namer)));
}

void namer_free(struct namer *namer)
{
    if (!namer)
        return;
    for (size_t i = 0; i < namer->files.capacity; i++) {
        struct named_file *named = (struct named_file *)namer->files.entries[i].value;
        if (!named)
            continue;
        debug_info_close(&named->debug);
        free(named->symbols.items);
        dwarf_module_close(&named->module);
        free(named);
    }
    table_free(&namer->files);
    free(namer->symbol);
    free(namer);
}

static struct named_file *read_file(struct namer *namer, const struct elf_file *file)
{
    struct entry *entry = table_add(&namer->files, (uintptr_t)file);
    struct named_file *named = (struct named_file *)entry->value;
    if (!named) {
        named = must_have(calloc(1, sizeof *named));
        dwarf_module_open(&named->module, &file->naming, true);
        symbol_index_read(&named->symbols, &named->module);
        debug_info_open(&named->debug, &named->module);
        go_table_find(&named->go, &file->naming, named->module.elf);
        entry->value = (uintptr_t)named;
    }
    if (named->names_given++ % NAMES_BETWEEN_RELEASES == 0)
        elf_view_release(&file->naming);
    return named;
}

static const char *keep_symbol(struct namer *namer, const char *text, size_t length)
{
    free(namer->symbol);
    return namer->symbol = must_have(strndup(text, length));
}

/* Code without a symbol is named by the start of its function, or else by its library alone. */
static const char *make_up_symbol(struct namer *namer, const struct elf_file *file,
                                  struct range function)
{
    char text[320];
    if (function.end)
        snprintf(text, sizeof text, "%.255s+%#" PRIx64, file->name, function.start);
    else
        snprintf(text, sizeof text, *file->name == '[' ? "%.255s" : "[%.255s]", file->name);
    return keep_symbol(namer, text, sizeof text);
}

static const char *function_symbol(struct namer *namer, const struct named_file *named,
                                   uint64_t address, const char *by_dwarf)
{
    struct range range, function = {0};
    const char *symbol = symbol_index_find(&named->symbols, &named->module, address, &range);
    if (!range_has(range, address))
        function = eh_frame_function(named->module.view, address);
    /* A symbol from assembly may have no size. One from a debug file carries its version. */
    if (symbol && (range_has(range, address) || (function.end && range.start == function.start)))
        return keep_symbol(namer, symbol, strcspn(symbol, "@"));
    return by_dwarf ? by_dwarf : make_up_symbol(namer, named->module.view->file, function);
}

static void set_caveat(struct namer *namer, struct location_name *name, const char *what,
                       const char *why)
{
    snprintf(namer->caveat, sizeof namer->caveat, "%s %.255s cannot be read: %s", what,
             name->library, why);
    name->caveat = namer->caveat;
}

static void name_in_file(struct namer *namer, const struct elf_file *file, uint64_t address,
                         struct location_name *name)
{
    struct named_file *named = read_file(namer, file);
    size_t count = debug_info_places(&named->debug, address, name->places);
    struct go_function function;
    if (!count && go_function_at(&named->go, address, &function)) {
        name->count = go_places(&named->go, &function, address, name->places);
    } else {
        name->count = MAX(count, 1U);
        struct source_place *last = &name->places[name->count - 1];
        last->symbol = function_symbol(namer, named, address, last->symbol);
    }
    if (named->debug.trouble)
        set_caveat(namer, name, "the debug information of", named->debug.trouble);
}

void namer_name(struct namer *namer, const struct location *location, struct location_name *name)
{
    const struct elf_file *file = location->file;
    *name = (struct location_name){.library = "", .path = "", .build_id = "", .count = 1};
    if (location->is_python) {
        const struct python_location *python = (const struct python_location *)location;
        name->is_python = true;
        name->library = file_name(python->file);
        name->places[0] = (struct source_place){python->name, python->file, python->line};
        return;
    }
    if (!file) {
        const char *jit_name = location->jit_name;
        name->library = jit_name ? "[jit]" : "";
        name->places[0].symbol = jit_name ? jit_name : "[unknown]";
        return;
    }
    const Elf64_Phdr *segment = elf_file_segment(file, PT_LOAD, location->address);
    name->library = file->name;
    name->path = file->path;
    name->build_id = file->build_id;
    name->offset = location->address + (segment ? segment->p_offset - segment->p_vaddr : 0);
    if (elf_view_is_intact(&file->naming)) {
        name_in_file(namer, file, location->address, name);
        if (location->is_whole_function) {
            name->places[0] = (struct source_place){.symbol = name->places[name->count - 1].symbol};
            name->count = 1;
        }
        return;
    }
    name->places[0].symbol = make_up_symbol(namer, file, (struct range){0});
    set_caveat(namer, name, "the names in",
               file->naming.bytes ? "the file was overwritten during the recording"
                                  : "the file was gone, or out of reach, when perch looked for it");
}
