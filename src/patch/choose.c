/* Finds the functions that a chooser wants, and refuses each that cannot be proved safe. */
#include "patch/patcher.h"

#include "base/table.h"
#include "base/text.h"
#include "patch/arch/arch.h"
#include "patch/slots.h"
#include "session/code_editor.h"
#include "wire/libc_marks.h"
#include "wire/unsafe_names.h"

#include <fnmatch.h>

enum { LONGEST_NAME = 4096 };

struct scan {
    struct patcher *patcher;
    struct chooser *chooser;
    struct module_code code;
    bool walks_own_stacks, has_v8;
};

/* These runtimes look a frame up by its return address, and a thunk's is unknown to them. */
static void find_runtimes(struct scan *scan)
{
    static const char *const marks[] = {
        "JNI_CreateJavaVM", "coreclr_initialize", "mono_jit_init",   "caml_program",
        "caml_call_gc",     "stg_returnToSched",  "_cgo_topofstack", "_ZN2JS13InitSelfHostedCode*",
        "JSEvaluateScript", "Dart_Initialize",    "call_into_lisp"};
    const struct module_code *code = &scan->code;
    GElf_Shdr section;
    scan->walks_own_stacks = elf_section_named(code->dwarf.elf, ".go.buildinfo", &section) ||
                             elf_section_named(code->dwarf.elf, ".gopclntab", &section);
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        scan->walks_own_stacks |= module_code_defines(code, marks[i]);
    scan->has_v8 = module_code_defines(code, "_ZN2v87Isolate*");
}

static enum refusal judge_name(const struct scan *scan, const char *name)
{
    /* glibc calls the last while a thread can be cancelled at any instruction. A slot has no unwind
     * table, so a thread that was cancelled there would skip its destructors. */
    static const char *const unsafe[] = {UNSAFE_TO_WRAP,    "dlopen",         "dlmopen",
                                         "dlsym",           "dlvsym",         "*clone3",
                                         "__start_context", "__*_asynccancel"};
    for (size_t i = 0; i < COUNT_OF(unsafe); i++)
        if (fnmatch(unsafe[i], name, 0) == 0)
            return REFUSED_UNSAFE_NAME;
    /* V8's generated code calls C++ directly, also in add-ons. */
    if (scan->walks_own_stacks || strstr(name, "N2v8") ||
        (scan->has_v8 && (starts_with(name, "_Z") || starts_with(name, "Builtins_"))))
        return REFUSED_RUNTIME;
    return is_fragment(name) ? REFUSED_NOT_CALLED : NOT_REFUSED;
}

static enum refusal judge_memory(const struct scan *scan, const struct patch *patch)
{
    const struct target *target = &scan->patcher->target;
    const struct mapping *mapping = maps_find(&target->maps, scan->code.bias + patch->site);
    /* A program that keeps its code writable may change it at any time. */
    if (!mapping || mapping->shared || mapping->writable || !mapping->executable)
        return REFUSED_MAPPING;
    if (!fits_in_page(scan->code.bias + patch->site, PATCH_SIZE))
        return REFUSED_PAGE_END;
    size_t in_file, size = MAX(patch->size, patch->site + patch->length - patch->start);
    const unsigned char *expected = elf_view_at(scan->code.view, patch->start, &in_file);
    if (size > in_file)
        return REFUSED_UNDECODABLE;
    AUTO_FREE unsigned char *found = must_have(malloc(size));
    return space_read(&target->process.space, scan->code.bias + patch->start, found, size) &&
                   memcmp(found, expected, size) == 0
               ? NOT_REFUSED
               : REFUSED_CHANGED;
}

static enum refusal judge_function(const struct scan *scan, struct patch *patch, size_t first,
                                   size_t end)
{
    const struct module_code *code = &scan->code;
    enum refusal refusal = code->is_loader ? REFUSED_LOADER : NOT_REFUSED;
    for (size_t i = first; !refusal && i < end; i++) {
        char name[LONGEST_NAME];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(code->symbols[i].name, "@"),
                 code->symbols[i].name);
        refusal = judge_name(scan, name);
    }
    if (refusal || (refusal = machine_examine(code, patch)))
        return refusal;
    if (end < code->symbol_count && code->symbols[end].start < patch->site + PATCH_SIZE)
        return REFUSED_BRANCH;
    return judge_memory(scan, patch);
}

/* The symbols from `first` to `end` are the names of one function. */
static void consider(struct scan *scan, size_t first, size_t end)
{
    struct patcher *patcher = scan->patcher;
    const struct code_symbol *symbols = scan->code.symbols, *chosen = NULL;
    struct patch patch = {.module = patcher->module_count - 1, .start = symbols[first].start};
    for (const struct code_symbol *symbol = symbols + first; symbol < symbols + end; symbol++) {
        if (symbol->type != STT_FUNC)
            continue;
        char name[LONGEST_NAME];
        uint32_t choice = 0;
        snprintf(name, sizeof name, "%.*s", (int)strcspn(symbol->name, "@"), symbol->name);
        patch.size = MAX(patch.size, symbol->size);
        enum interest interest = scan->chooser->judge(scan->chooser, &scan->code, name, &choice);
        if (interest == EXCLUDED) {
            *MUST_APPEND(patcher->excluded, patcher->excluded_count) =
                scan->code.bias + patch.start;
            return;
        }
        if (interest == CHOSEN && !chosen)
            chosen = symbol, patch.choice = patch.number = choice;
    }
    if (!chosen)
        return;
    patch.name = must_have(strndup(chosen->name, MIN(strcspn(chosen->name, "@"), LONGEST_NAME)));
    text_clean(patch.name);
    if (!scan->chooser->only_names)
        patch.refusal = judge_function(scan, &patch, first, end);
    *MUST_APPEND(patcher->patches, patcher->count) = patch;
}

static bool is_stripped(const struct module_code *code)
{
    for (size_t i = 0; i < code->symbol_count; i++)
        if (code->symbols[i].is_local)
            return false;
    return true;
}

static void scan_module(struct scan *scan, const struct module *module)
{
    struct patcher *patcher = scan->patcher;
    const struct module_code *code = &scan->code;
    uint64_t header = module->image.extent.start;
    *MUST_APPEND(patcher->modules, patcher->module_count) = (struct patched_module){
        text_clean(must_have(strdup(code->name))), header,
        hash_header(&patcher->target.process, header), module->image.code, is_stripped(code)};
    if (!scan->chooser->only_names && code->symbol_count)
        find_runtimes(scan);
    size_t before = patcher->count;
    for (size_t first = 0, end; first < code->symbol_count; first = end) {
        for (end = first + 1;
             end < code->symbol_count && code->symbols[end].start == code->symbols[first].start;)
            end++;
        consider(scan, first, end);
    }
    if (!scan->chooser->only_names && patcher->count > before)
        machine_check_ways_in(code, patcher->patches + before, patcher->count - before);
    for (size_t i = before; i < patcher->count; i++) {
        patcher->patches[i].start += code->bias;
        patcher->patches[i].site += code->bias;
    }
}

static void read_program_name(const struct process *process, char *name, size_t size)
{
    size_t length = 0;
    AUTO_FREE Elf64_auxv_t *entries = (void *)procfs_read(&length, "/proc/%d/auxv", process->tid);
    *name = '\0';
    for (size_t i = 0; entries && i < length / sizeof *entries; i++)
        if (entries[i].a_type == AT_EXECFN)
            space_read_string(&process->space, entries[i].a_un.a_val, name, size);
}

static bool is_loader(const struct module *module)
{
    struct symbol symbol;
    return image_find(&module->image, GLIBC_LOADER_MARK, NULL, &symbol) ||
           image_find(&module->image, MUSL_LOADER_MARK, NULL, &symbol);
}

static int by_address(const void *left, const void *right)
{
    const struct patch *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

void patcher_choose(struct patcher *patcher, struct chooser *chooser)
{
    const struct target *target = &patcher->target;
    struct store *store = store_new();
    struct file_finder finder;
    char program[LONGEST_NAME];
    file_finder_init(&finder, store, target->process.pid);
    read_program_name(&target->process, program, sizeof program);
    for (size_t i = 0; i < target->modules.count; i++) {
        const struct module *module = &target->modules.items[i];
        struct scan scan = {.patcher = patcher, .chooser = chooser};
        if (starts_with(module->path, "/memfd:libperch-") ||
            starts_with(file_name(module->path), "libperch-") ||
            !chooser->wants_module(chooser, module_short_name(module),
                                   i ? NULL : file_name(program)) ||
            !module_code_open(&scan.code, &finder, &target->maps, module))
            continue;
        scan.code.is_loader = is_loader(module);
        scan_module(&scan, module);
        module_code_close(&scan.code);
    }
    store_free(store);
    if (patcher->patches)
        qsort(patcher->patches, patcher->count, sizeof *patcher->patches, by_address);
}
