#include "stacks/frame_rule.h"

#include "base/table.h"
#include "frames.h"
#include "stacks/unwind_tables.h"
#include "wire/stream.h"

#include <dwarf.h>

enum { ENTRY_CODE_SIZE = 64 };

void frame_rule_free(struct frame_rule *rule)
{
    if (rule)
        free(rule->expressions);
    free(rule);
}

static void save(struct frame_rule *rule, unsigned number, int32_t offset)
{
    rule->saved[rule->saved_count++] = (struct saved_register){number, offset};
}

/* A function that has moved the stack pointer by `size`, after storing its return address. */
static void set_plain_frame(struct frame_rule *rule, int32_t size)
{
    rule->kind = RULE_OFFSETS;
    rule->cfa_register = MACHINE_SP;
    rule->cfa_offset = (int64_t)size + (HAS_LINK_REGISTER ? 0 : 8);
    if (!HAS_LINK_REGISTER || size)
        save(rule, RETURN_REGISTER, HAS_LINK_REGISTER ? -size : -8);
}

static bool take_go_rule(struct frame_rule *rule, const struct go_table *go, uint64_t address)
{
    static const char *const roots[] = {"runtime.goexit", "runtime.mstart", "runtime.rt0_go",
                                        "runtime.mcall"};
    struct go_function function;
    if (!go_function_at(go, address, &function))
        return false;
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        if (strcmp(function.name, roots[i]) == 0) {
            rule->kind = RULE_OUTERMOST;
            return true;
        }
    int32_t size = go_frame_size(go, &function, address);
    if (size < 0)
        return false;
    /* After a switch of stacks only the frame pointer leads on. */
    if (function.switches_stack)
        return true;
    set_plain_frame(rule, size);
    if (size && !HAS_LINK_REGISTER)
        save(rule, FRAME_POINTER, -16);
    rule->caller_was_interrupted = strcmp(function.name, "runtime.asyncPreempt") == 0;
    return true;
}

/* Adds a register's rule, if it has a simple form. One that has no rule keeps its value. */
static bool take_register(struct frame_rule *rule, Dwarf_Frame *frame, unsigned number)
{
    Dwarf_Op room[3], *steps;
    size_t count;
    if (dwarf_frame_register(frame, (int)number, room, &steps, &count) != 0)
        return false;
    if (!count && steps && number == rule->return_register)
        rule->kind = RULE_OUTERMOST;
    if (!count)
        return true;
    if (steps[0].atom != DW_OP_call_frame_cfa || count > 2)
        return false;
    if (number == MACHINE_SP)
        return count == 2 && steps[1].atom == DW_OP_stack_value;
    int64_t offset = count == 2 ? (int64_t)steps[1].number : 0;
    if ((count == 2 && steps[1].atom != DW_OP_plus_uconst) || offset != (int32_t)offset)
        return false;
    save(rule, number, (int32_t)offset);
    return true;
}

static bool take_dwarf_rule(struct frame_rule *rule, Dwarf_CFI *table, uint64_t address)
{
    Dwarf_Frame *frame;
    if (!table || dwarf_cfi_addrframe(table, address, &frame) != 0)
        return false;
    Dwarf_Op *cfa;
    size_t count;
    int column = dwarf_frame_info(frame, NULL, NULL, &rule->caller_was_interrupted);
    if (column < 0 || column >= MACHINE_DWARF_REGISTERS ||
        dwarf_frame_cfa(frame, &cfa, &count) != 0) {
        free(frame);
        return false;
    }
    bool simple = count == 1 && cfa->atom == DW_OP_bregx && cfa->number < MACHINE_DWARF_REGISTERS;
    rule->kind = RULE_OFFSETS;
    rule->return_register = (uint8_t)column;
    if (simple) {
        rule->cfa_register = (uint8_t)cfa->number;
        rule->cfa_offset = (int64_t)cfa->number2;
    }
    for (unsigned number = 0; number < MACHINE_DWARF_REGISTERS; number++)
        simple &= take_register(rule, frame, number);
    if (simple || rule->kind == RULE_OUTERMOST) {
        free(frame);
    } else {
        rule->kind = RULE_EXPRESSIONS;
        rule->expressions = frame;
    }
    return true;
}

/* A handler returns to the first instruction, and a sample may land on either of the two. */
static bool is_signal_return(const struct elf_view *view, uint64_t address)
{
    const uint64_t starts[] = {address + 1, address, address - SIGRETURN_FIRST_STEP};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        unsigned char code[sizeof sigreturn_code];
        if (space_read(&view->space, starts[i], code, sizeof code) &&
            memcmp(code, sigreturn_code, sizeof code) == 0)
            return true;
    }
    return false;
}

/* aarch64's vDSO has no tables, and neither have some linkers' stubs. None of them has a frame. */
static bool is_frameless(const struct elf_file *file, uint64_t address)
{
    static const char *const stubs[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    GElf_Shdr section;
    for (size_t i = 0; i < COUNT_OF(stubs); i++)
        if (elf_section_named(file->tables->module.elf, stubs[i], &section) &&
            address - section.sh_addr < section.sh_size)
            return true;
    return HAS_LINK_REGISTER && strcmp(file->name, "[vdso]") == 0;
}

/* This reads all of the file's DWARF, so it is not done for one that plainly has no such table. */
static bool take_debug_frame_rule(struct frame_rule *rule, const struct dwarf_module *module,
                                  uint64_t address)
{
    GElf_Shdr section;
    Dwarf_Addr bias;
    if (elf_section_named(module->elf, ".debug_info", &section) &&
        !elf_section_named(module->elf, ".debug_frame", &section))
        return false;
    Dwarf_CFI *table = dwfl_module_dwarf_cfi(module->module, &bias);
    return table && take_dwarf_rule(rule, table, address + module->bias - bias);
}

/*
 * The frame pointer of a function that does not set it is some caller's, and following it would
 * skip frames. Without a symbol there is no telling.
 */
static void judge_by_code(struct frame_rule *rule, struct elf_file *file, uint64_t address)
{
    struct range function;
    size_t size;
    bool has_symbol = unwind_tables_symbol(file->tables, address, &function);
    if (file->entry && address - file->entry < ENTRY_CODE_SIZE &&
        (!has_symbol || function.start == file->entry)) {
        rule->kind = RULE_OUTERMOST;
        return;
    }
    if (!has_symbol)
        return;
    const unsigned char *code = elf_view_at(&file->unwinding, function.start, &size);
    size = MIN(size, address - function.start);
    if (!code || sets_frame_pointer(code, size))
        return;
    if (may_reserve_stack(code, size))
        rule->kind = RULE_NONE;
    else
        set_plain_frame(rule, 0);
}

static void work_out(struct frame_rule *rule, struct elf_file *file, uint64_t address)
{
    struct unwind_tables *tables = unwind_tables_of(file);
    Dwarf_Addr bias;
    if (!tables || !tables->module.module ||
        take_dwarf_rule(rule, dwfl_module_eh_cfi(tables->module.module, &bias), address)) {
        /* Some kernels describe only the frame record of aarch64's signal frame. */
        if (rule->caller_was_interrupted && is_signal_return(&file->unwinding, address))
            rule->kind = RULE_SIGNAL_RETURN;
    } else if (is_signal_return(&file->unwinding, address)) {
        rule->kind = RULE_SIGNAL_RETURN;
    } else if (is_frameless(file, address)) {
        set_plain_frame(rule, 0);
    } else if (!take_go_rule(rule, &tables->go, address) &&
               !take_debug_frame_rule(rule, &tables->module, address)) {
        judge_by_code(rule, file, address);
    }
}

const struct frame_rule *frame_rule_find(const struct location *location)
{
    static const struct frame_rule no_table = {.kind = RULE_FRAME_POINTER};
    if (!location->file)
        return &no_table;
    struct frame_rule *rule =
        must_have(malloc(sizeof *rule + MACHINE_DWARF_REGISTERS * sizeof *rule->saved));
    *rule = (struct frame_rule){.kind = RULE_FRAME_POINTER, .return_register = RETURN_REGISTER};
    work_out(rule, location->file, location->address);
    rule = must_have(realloc(rule, sizeof *rule + rule->saved_count * sizeof *rule->saved));
    return ((struct location *)location)->rule = rule;
}
