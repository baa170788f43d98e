/* Judges a function by its own instructions, and by those of the code that it jumps on to. */
#include "patch/arch/x86_64/instruction.h"

enum { DWARF_RBP = 6, DWARF_RSP = 7, WORD = 8, LONGEST_TABLE = 1 << 16 };
enum { MOST_PIECES = 512, FEW_PIECES = 16 };

struct piece {
    struct range range;
    unsigned tail_calls; /* on the way there, as far as the symbols tell */
    bool is_own;         /* none, and no table either, which may only look like one */
};

struct examination {
    const struct module_code *code;
    struct patch *patch;
    struct piece pieces[MOST_PIECES];
    size_t piece_count;
    struct frame_row row;
    bool moves_only_prologue, has_labels, has_indirect_jump;
};

static bool is_prologue(const struct instruction *instruction)
{
    const ZydisDecodedOperand *to = instruction->operands, *from = to + 1;
    if (instruction_is(instruction, ZYDIS_MNEMONIC_MOV))
        return from->type == ZYDIS_OPERAND_TYPE_REGISTER && from->reg.value == ZYDIS_REGISTER_RSP;
    return instruction_is(instruction, ZYDIS_MNEMONIC_PUSH) ||
           (instruction_is(instruction, ZYDIS_MNEMONIC_SUB) &&
            to->type == ZYDIS_OPERAND_TYPE_REGISTER && to->reg.value == ZYDIS_REGISTER_RSP);
}

/* The mark for indirect branches stays where it is, and the jump goes behind it. */
static enum refusal find_site(struct examination *exam)
{
    struct patch *patch = exam->patch;
    struct instruction instruction;
    if (!instruction_read(&instruction, exam->code, patch->start))
        return REFUSED_UNDECODABLE;
    bool is_marked = instruction_is(&instruction, ZYDIS_MNEMONIC_ENDBR64);
    patch->site = is_marked ? instruction.next : patch->start;
    if (patch->site + PATCH_SIZE > patch->start + patch->size)
        return REFUSED_TOO_SHORT;
    exam->moves_only_prologue = true;
    for (patch->length = 0; patch->length < PATCH_SIZE; patch->length += instruction.is.length) {
        if (!instruction_read(&instruction, exam->code, patch->site + patch->length))
            return REFUSED_UNDECODABLE;
        if (!instruction_can_move(&instruction, instruction.next >= patch->site + PATCH_SIZE))
            return REFUSED_UNMOVABLE;
        exam->moves_only_prologue &= !patch->length || is_prologue(&instruction);
    }
    return space_read(&exam->code->view->space, patch->site, patch->original, patch->length)
               ? NOT_REFUSED
               : REFUSED_UNDECODABLE;
}

static bool is_at_entry(const struct patch *patch, uint64_t address)
{
    return address >= patch->start && address < patch->site + PATCH_SIZE;
}

static bool is_other_function(const struct examination *exam, uint64_t address)
{
    const struct code_symbol *symbol = module_code_function_at(exam->code, address);
    return symbol && symbol->start != exam->patch->start && !is_fragment(symbol->name);
}

static bool is_import_stub(const struct module_code *code, uint64_t address)
{
    struct instruction first;
    return instruction_read(&first, code, address) &&
           (!instruction_is(&first, ZYDIS_MNEMONIC_ENDBR64) ||
            instruction_read(&first, code, first.next)) &&
           instruction_is(&first, ZYDIS_MNEMONIC_JMP) && first.referred;
}

/* A piece is examined again if it turns out to be nearer, as more is then asked of it. */
static bool is_known(const struct examination *exam, uint64_t address, struct piece as)
{
    for (const struct piece *known = exam->pieces; known < exam->pieces + exam->piece_count;
         known++)
        if (range_has(known->range, address) && known->tail_calls <= as.tail_calls &&
            known->is_own >= as.is_own)
            return true;
    return false;
}

/* Another function's own tail calls are followed only as long as there are few pieces. */
static enum refusal add_piece(struct examination *exam, uint64_t target, struct piece piece)
{
    if (is_known(exam, target, piece) || is_import_stub(exam->code, target))
        return NOT_REFUSED;
    piece.range = module_code_extent_at(exam->code, target);
    if (!piece.range.end)
        return piece.is_own ? REFUSED_BRANCH : NOT_REFUSED;
    if (piece.tail_calls > 1 && exam->piece_count >= FEW_PIECES)
        return NOT_REFUSED;
    if (exam->piece_count == MOST_PIECES)
        return REFUSED_BRANCH;
    exam->pieces[exam->piece_count++] = piece;
    return NOT_REFUSED;
}

static enum refusal follow_jump(struct examination *exam, const struct piece *from, uint64_t target)
{
    const struct code_symbol *symbol = module_code_function_at(exam->code, target);
    bool leaves =
        from->is_own ? is_other_function(exam, target) : !symbol || !is_fragment(symbol->name);
    return add_piece(
        exam, target,
        (struct piece){.tail_calls = from->tail_calls + leaves, .is_own = from->is_own && !leaves});
}

/* A loop back to the very start would count as a call each time round. */
static enum refusal check_branch(struct examination *exam, const struct piece *piece,
                                 const struct instruction *instruction)
{
    uint64_t target = instruction->target;
    bool is_call = instruction_is(instruction, ZYDIS_MNEMONIC_CALL);
    if (is_call && target != piece->range.start && range_has(piece->range, target))
        return piece->is_own ? REFUSED_RETURN_ADDRESS : NOT_REFUSED;
    if (is_call)
        return NOT_REFUSED;
    if (piece->is_own && is_at_entry(exam->patch, target))
        return REFUSED_BRANCH;
    return follow_jump(exam, piece, target);
}

/* The large code model has wide entries also where they count from the table. */
enum table_form { RELATIVE, WIDE_RELATIVE, ABSOLUTE };

/* Reads on while the entries could be those of a switch in this piece, or in its cold part. */
static enum refusal follow_table(struct examination *exam, const struct piece *from, uint64_t table,
                                 enum table_form form)
{
    const struct patch *patch = exam->patch;
    for (uint64_t i = 0; i < LONGEST_TABLE; i++) {
        uint64_t target = 0;
        size_t size = form == RELATIVE ? sizeof(int32_t) : sizeof target;
        if (!space_read(&exam->code->view->space, table + i * size, &target, size))
            return NOT_REFUSED;
        if (form != ABSOLUTE)
            target = table + (form == RELATIVE ? (uint64_t)(int64_t)(int32_t)target : target);
        if (from->is_own && is_at_entry(patch, target))
            return REFUSED_BRANCH;
        /* clang sends the cases that cannot happen to the function's end. */
        if (range_has(from->range, target) || target == from->range.end ||
            target == patch->start + patch->size)
            continue;
        if (!module_code_is_code(exam->code, target) || is_other_function(exam, target))
            return NOT_REFUSED;
        if (add_piece(exam, target, (struct piece){.tail_calls = from->tail_calls}))
            return REFUSED_BRANCH;
    }
    return from->is_own ? REFUSED_BRANCH : NOT_REFUSED;
}

static enum refusal check_tables(struct examination *exam, const struct piece *piece,
                                 const struct instruction *instruction)
{
    const ZydisDecodedOperandMem *memory = instruction->memory;
    if (instruction_is(instruction, ZYDIS_MNEMONIC_LEA) && instruction->referred)
        return follow_table(exam, piece, instruction->referred, RELATIVE)
                   ?: follow_table(exam, piece, instruction->referred, WIDE_RELATIVE);
    bool is_move = instruction_is(instruction, ZYDIS_MNEMONIC_MOV);
    if (!exam->code->file->has_fixed_address ||
        (!is_move && !instruction_is(instruction, ZYDIS_MNEMONIC_JMP)) || instruction->referred)
        return NOT_REFUSED;
    uint64_t table = memory ? (uint64_t)memory->disp.value : instruction->is.raw.imm[0].value.u;
    return table ? follow_table(exam, piece, table, ABSOLUTE) : NOT_REFUSED;
}

/* A landing pad or a computed goto leads there in a way that no instruction shows. */
static enum refusal add_fragments(struct examination *exam, const struct piece *piece)
{
    const struct code_symbol *symbol = module_code_function_at(exam->code, piece->range.start),
                             *end;
    enum refusal refusal = NOT_REFUSED;
    for (; symbol && symbol->start == piece->range.start;
         symbol = symbol > exam->code->symbols ? symbol - 1 : NULL)
        for (const struct code_symbol *part = module_code_fragments(exam->code, symbol->name, &end);
             !refusal && part != end; part++)
            refusal = add_piece(exam, part->start, (struct piece){.tail_calls = piece->tail_calls});
    return refusal;
}

static enum refusal check_labels(struct examination *exam, const struct instruction *instruction)
{
    const struct patch *patch = exam->patch;
    bool is_jump = instruction_is(instruction, ZYDIS_MNEMONIC_JMP);
    uint64_t taken = instruction_is(instruction, ZYDIS_MNEMONIC_LEA) ? instruction->referred : 0;
    if (!taken && exam->code->file->has_fixed_address)
        taken = instruction->is.raw.imm[0].value.u;
    exam->has_indirect_jump |= is_jump;
    exam->has_labels |= taken > patch->start && taken < patch->start + patch->size;
    return taken != patch->start && is_at_entry(patch, taken) ? REFUSED_BRANCH : NOT_REFUSED;
}

/* Whether the word at a register plus an offset is, at this instruction, the return address. */
static bool is_return_slot(struct examination *exam, const struct instruction *instruction,
                           unsigned base, int64_t offset)
{
    if (!range_has(exam->row.range, instruction->address) &&
        !module_code_frame_at(exam->code, instruction->address, &exam->row))
        return true;
    /* A function that realigns its stack has a copy above its frame pointer. */
    if (exam->row.base != DWARF_RSP && exam->row.base != DWARF_RBP)
        return base == DWARF_RBP && offset == WORD;
    return exam->row.base == base && offset >= exam->row.offset - WORD && offset < exam->row.offset;
}

static bool uses_return_address(struct examination *exam, const struct instruction *instruction)
{
    const ZydisDecodedOperandMem *memory = instruction->memory;
    if (instruction_is(instruction, ZYDIS_MNEMONIC_POP))
        return is_return_slot(exam, instruction, DWARF_RSP, 0);
    /* A locked operation on the top of the stack is a fence. */
    if (!memory || memory->index || memory->disp.value < 0 ||
        instruction->is.attributes & ZYDIS_ATTRIB_HAS_LOCK)
        return false;
    if (memory->base == ZYDIS_REGISTER_RSP)
        return is_return_slot(exam, instruction, DWARF_RSP, memory->disp.value);
    return memory->base == ZYDIS_REGISTER_RBP &&
           is_return_slot(exam, instruction, DWARF_RBP, memory->disp.value);
}

static enum refusal examine_piece(struct examination *exam, const struct piece *piece)
{
    struct instruction instruction;
    enum refusal refusal = NOT_REFUSED;
    for (uint64_t at = piece->range.start; !refusal && at < piece->range.end;
         at = instruction.next) {
        if (!instruction_read(&instruction, exam->code, at))
            return REFUSED_UNDECODABLE;
        const ZydisDecodedOperandMem *memory = instruction.memory;
        if (piece->is_own && memory && memory->base == ZYDIS_REGISTER_RSP && memory->disp.value < 0)
            exam->patch->uses_red_zone = true;
        if (uses_return_address(exam, &instruction))
            refusal = REFUSED_RETURN_ADDRESS;
        else if (instruction.target)
            refusal = check_branch(exam, piece, &instruction);
        else if (!(refusal = check_tables(exam, piece, &instruction)) && piece->is_own)
            refusal = check_labels(exam, &instruction);
    }
    return refusal;
}

enum refusal machine_examine(const struct module_code *code, struct patch *patch)
{
    struct examination exam = {.code = code,
                               .patch = patch,
                               .pieces = {{{patch->start, patch->start + patch->size}, 0, true}},
                               .piece_count = 1};
    enum refusal refusal = find_site(&exam);
    if (refusal)
        return refusal;
    if (!module_code_frame_at(code, patch->start, &exam.row))
        return REFUSED_NO_TABLES;
    if (exam.row.base != DWARF_RSP || exam.row.offset != WORD || !exam.row.has_caller)
        return REFUSED_NOT_CALLED;
    for (size_t i = 0; !refusal && i < exam.piece_count; i++)
        refusal = examine_piece(&exam, &exam.pieces[i]) ?: add_fragments(&exam, &exam.pieces[i]);
    /* From one label's address, others can be computed. None lies amid a prologue. */
    if (!refusal && exam.has_labels && exam.has_indirect_jump && !exam.moves_only_prologue)
        return REFUSED_BRANCH;
    return refusal;
}
