#include "process/cfi.h"

enum { LONGEST_ENTRY = 4096, DEEPEST_STATE = 4 };
enum { ENCODING_TABLE = 0x3b }; /* signed four-byte offsets from the index */

enum opcode {
    OP_NOP = 0x00,
    OP_ADVANCE_1 = 0x02,
    OP_ADVANCE_2 = 0x03,
    OP_ADVANCE_4 = 0x04,
    OP_OFFSET_EXTENDED = 0x05,
    OP_RESTORE_EXTENDED = 0x06,
    OP_UNDEFINED = 0x07,
    OP_SAME_VALUE = 0x08,
    OP_REGISTER = 0x09,
    OP_REMEMBER = 0x0a,
    OP_RECALL = 0x0b,
    OP_CFA = 0x0c,
    OP_CFA_REGISTER = 0x0d,
    OP_CFA_OFFSET = 0x0e,
    OP_OFFSET_SIGNED = 0x11,
    OP_NEGATE_SIGNING = 0x2d,
    OP_ARGUMENTS_SIZE = 0x2e,
    OP_ADVANCE = 0x40,
    OP_OFFSET = 0x80,
    OP_RESTORE = 0xc0,
};

struct cursor {
    const unsigned char *at, *end;
    bool failed;
};

static uint64_t take_fixed(struct cursor *cursor, uint64_t size)
{
    uint64_t value = 0;
    if (size > (size_t)(cursor->end - cursor->at)) {
        cursor->failed = true;
        cursor->at = cursor->end;
        return 0;
    }
    memcpy(&value, cursor->at, MIN(size, sizeof value));
    cursor->at += size;
    return value;
}

/* LEB128. A signed number comes back in two's complement. */
static uint64_t take_number(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 57; shift += 7) {
        uint64_t byte = take_fixed(cursor, 1);
        value |= (byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return is_signed && byte & 0x40 ? value | UINT64_MAX << (shift + 7) : value;
    }
    cursor->failed = true;
    return 0;
}

struct rule {
    enum { RULE_SAME, RULE_SAVED, RULE_MOVED, RULE_UNDEFINED } kind;
    uint64_t operand;
};

struct row {
    uint64_t cfa_register, cfa_offset;
    struct rule rules[CFI_REGISTERS];
};

struct machine {
    uint64_t code_unit, data_unit, return_register;
    bool has_augmentation;
    uint64_t location;
    struct row row, initial, remembered[DEEPEST_STATE];
    size_t depth;
};

static void set_rule(struct machine *machine, uint64_t number, struct rule rule)
{
    if (number < CFI_REGISTERS)
        machine->row.rules[number] = rule;
}

static void restore_rule(struct machine *machine, uint64_t number)
{
    if (number < CFI_REGISTERS)
        machine->row.rules[number] = machine->initial.rules[number];
}

static void set_saved(struct machine *machine, struct cursor *code, uint64_t number, bool is_signed)
{
    uint64_t offset = take_number(code, is_signed) * machine->data_unit;
    set_rule(machine, number, (struct rule){RULE_SAVED, offset});
}

static bool execute_extended(struct machine *machine, struct cursor *code, unsigned opcode)
{
    uint64_t number;
    switch (opcode) {
    case OP_NOP:
    case OP_NEGATE_SIGNING:
        return true;
    case OP_ADVANCE_1:
    case OP_ADVANCE_2:
    case OP_ADVANCE_4:
        machine->location += take_fixed(code, 1U << (opcode - OP_ADVANCE_1)) * machine->code_unit;
        return true;
    case OP_OFFSET_EXTENDED:
    case OP_OFFSET_SIGNED:
        set_saved(machine, code, take_number(code, false), opcode == OP_OFFSET_SIGNED);
        return true;
    case OP_RESTORE_EXTENDED:
        restore_rule(machine, take_number(code, false));
        return true;
    case OP_UNDEFINED:
    case OP_SAME_VALUE:
        set_rule(machine, take_number(code, false),
                 (struct rule){opcode == OP_UNDEFINED ? RULE_UNDEFINED : RULE_SAME, 0});
        return true;
    case OP_REGISTER:
        number = take_number(code, false);
        set_rule(machine, number, (struct rule){RULE_MOVED, take_number(code, false)});
        return true;
    case OP_REMEMBER:
        if (machine->depth == DEEPEST_STATE)
            return false;
        machine->remembered[machine->depth++] = machine->row;
        return true;
    case OP_RECALL:
        if (machine->depth == 0)
            return false;
        machine->row = machine->remembered[--machine->depth];
        return true;
    case OP_CFA:
    case OP_CFA_REGISTER:
    case OP_CFA_OFFSET:
        if (opcode != OP_CFA_OFFSET)
            machine->row.cfa_register = take_number(code, false);
        if (opcode != OP_CFA_REGISTER)
            machine->row.cfa_offset = take_number(code, false);
        return true;
    case OP_ARGUMENTS_SIZE:
        take_number(code, false);
        return true;
    default:
        return false;
    }
}

static bool execute(struct machine *machine, struct cursor *code, uint64_t pc)
{
    while (code->at < code->end && machine->location <= pc) {
        unsigned opcode = (unsigned)take_fixed(code, 1), operand = opcode & 0x3f;
        if ((opcode & 0xc0) == OP_ADVANCE)
            machine->location += operand * machine->code_unit;
        else if ((opcode & 0xc0) == OP_OFFSET)
            set_saved(machine, code, operand, false);
        else if ((opcode & 0xc0) == OP_RESTORE)
            restore_rule(machine, operand);
        else if (!execute_extended(machine, code, opcode))
            return false;
    }
    return !code->failed;
}

/* Reads what follows the length word of a CIE or an FDE. */
static bool read_entry(const struct space *space, uint64_t address,
                       unsigned char buffer[LONGEST_ENTRY], struct cursor *cursor)
{
    enum { USUAL = 128 };
    uint32_t length;
    size_t got = space->read_some(space, address, buffer, USUAL);
    if (got < sizeof length)
        return false;
    memcpy(&length, buffer, sizeof length);
    size_t size = sizeof length + (size_t)length;
    if (size > LONGEST_ENTRY || (size > got && !space_read(space, address, buffer, size)))
        return false;
    *cursor = (struct cursor){buffer + sizeof length, buffer + size, false};
    return true;
}

static bool run_common_entry(const struct space *space, uint64_t address, struct machine *machine)
{
    unsigned char buffer[LONGEST_ENTRY];
    struct cursor cursor;
    if (!read_entry(space, address, buffer, &cursor) || take_fixed(&cursor, 4) != 0)
        return false;
    take_fixed(&cursor, 1);
    uint64_t letter = take_fixed(&cursor, 1);
    machine->has_augmentation = letter == 'z';
    while (letter)
        letter = take_fixed(&cursor, 1);
    machine->code_unit = take_number(&cursor, false);
    machine->data_unit = take_number(&cursor, true);
    machine->return_register = take_number(&cursor, false);
    if (machine->has_augmentation)
        take_fixed(&cursor, take_number(&cursor, false));
    if (machine->return_register >= CFI_REGISTERS || !execute(machine, &cursor, UINT64_MAX))
        return false;
    machine->initial = machine->row;
    return true;
}

static uint64_t add_signed(uint64_t base, uint64_t offset)
{
    return base + (uint64_t)(int64_t)(int32_t)offset;
}

/* Searches the sorted table for the last function that starts at or before `pc`. */
static uint64_t find_entry(const struct space *space, uint64_t index, uint64_t pc, uint64_t *start)
{
    struct {
        uint8_t version, pointer_encoding, count_encoding, table_encoding;
        uint32_t pointer, count;
    } header;
    if (!index || !space_read(space, index, &header, sizeof header) || header.version != 1 ||
        header.table_encoding != ENCODING_TABLE)
        return 0;
    uint64_t found = 0;
    for (uint64_t low = 0, high = header.count; low < high;) {
        uint64_t middle = (low + high) / 2;
        uint32_t pair[2];
        if (!space_read(space, index + sizeof header + middle * sizeof pair, pair, sizeof pair))
            return 0;
        if (add_signed(index, pair[0]) <= pc) {
            *start = add_signed(index, pair[0]);
            found = add_signed(index, pair[1]);
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return found;
}

static bool find_row(const struct space *space, uint64_t index, uint64_t pc,
                     struct machine *machine, struct cfi_function *function)
{
    unsigned char buffer[LONGEST_ENTRY];
    struct cursor cursor;
    uint64_t start = 0, entry = find_entry(space, index, pc, &start);
    if (!entry || !read_entry(space, entry, buffer, &cursor) ||
        !run_common_entry(space, entry + 4 - take_fixed(&cursor, 4), machine))
        return false;
    /* Only four-byte relative addresses are understood; any other encoding fails this check. */
    if (add_signed(entry + 8, take_fixed(&cursor, 4)) != start)
        return false;
    struct range range = {start, start + take_fixed(&cursor, 4)};
    if (!range_has(range, pc))
        return false;
    if (machine->has_augmentation)
        take_fixed(&cursor, take_number(&cursor, false));
    *function = (struct cfi_function){range, true};
    for (const unsigned char *byte = cursor.at; byte < cursor.end; byte++)
        function->frameless &= *byte == OP_NOP;
    machine->location = start;
    return execute(machine, &cursor, pc);
}

struct range cfi_function_at(const struct space *space, uint64_t index, uint64_t pc)
{
    struct machine machine = {0};
    struct cfi_function function = {0};
    find_row(space, index, pc, &machine, &function);
    return function.range;
}

enum cfi_step cfi_unwind(const struct space *space, uint64_t index, uint64_t pc,
                         unsigned stack_register, struct cfi_frame *frame,
                         struct cfi_function *function)
{
    struct machine machine = {0};
    *function = (struct cfi_function){0};
    if (!find_row(space, index, pc, &machine, function) ||
        machine.row.cfa_register >= CFI_REGISTERS)
        return CFI_UNKNOWN;
    if (machine.row.rules[machine.return_register].kind == RULE_UNDEFINED)
        return CFI_OUTERMOST;
    uint64_t cfa = frame->registers[machine.row.cfa_register] + machine.row.cfa_offset;
    struct cfi_frame caller = *frame;
    for (size_t i = 0; i < CFI_REGISTERS; i++) {
        const struct rule *rule = &machine.row.rules[i];
        uint64_t *value = &caller.registers[i];
        if (rule->kind == RULE_SAVED &&
            !space_read(space, cfa + rule->operand, value, sizeof *value))
            return CFI_UNKNOWN;
        if (rule->kind == RULE_MOVED && rule->operand < CFI_REGISTERS)
            *value = frame->registers[rule->operand];
    }
    caller.registers[stack_register] = cfa;
    caller.pc = caller.registers[machine.return_register];
    *frame = caller;
    return caller.pc ? CFI_CALLER : CFI_OUTERMOST;
}
