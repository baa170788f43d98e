/* Follows every path through a function, and counts what each has put on the stack. */
#include "base/table.h"
#include "threads/arch/x86_64/instruction.h"

enum { RSP = 4, RBP = 5, MOVE_TO_RM = 0x89, MOVE_TO_REG = 0x8b, GROUP_FF = 0xff };

/* Besides these, a state is the distance from the stack pointer up to the frame pointer. */
enum { UNSEEN = -1, NO_FRAME = -2, VARYING = -3 };

struct walk {
    const unsigned char *code;
    size_t size;
    int32_t *states;
    size_t *pending, pending_count;
    int32_t at_table_jump;
    size_t wanted;
    int32_t answer;
    bool undecodable;
};

static int32_t merge(int32_t a, int32_t b)
{
    return a == UNSEEN || a == b ? b : VARYING;
}

static void reach(struct walk *walk, size_t offset, int32_t state)
{
    if (offset >= walk->size || merge(walk->states[offset], state) == walk->states[offset])
        return;
    walk->states[offset] = merge(walk->states[offset], state);
    *MUST_APPEND(walk->pending, walk->pending_count) = offset;
}

static bool is_move(const struct instruction *i, unsigned from, unsigned to)
{
    return i->wide && ((i->opcode == MOVE_TO_RM && i->reg == from && i->rm == to) ||
                       (i->opcode == MOVE_TO_REG && i->rm == from && i->reg == to));
}

static bool computes_stack_pointer(const struct instruction *i)
{
    unsigned opcode = i->opcode;
    bool arithmetic = opcode < 0x38, exchange = opcode == 0x87;
    bool conditional_move = opcode >> 4 == (TWO_BYTE_OPCODE | 0x40) >> 4;
    bool to_rm = (arithmetic && (opcode & 7) == 1) || exchange || opcode == MOVE_TO_RM ||
                 ((opcode == 0x81 || opcode == 0x83) && i->extension != 7);
    bool to_reg = (arithmetic && (opcode & 7) == 3) || exchange || opcode == MOVE_TO_REG ||
                  opcode == 0x8d || conditional_move;
    return opcode == 0xc8 || opcode == 0xc9 || (to_rm && i->rm == RSP) || (to_reg && i->reg == RSP);
}

static int32_t state_after(const struct instruction *i, int32_t state)
{
    unsigned opcode = i->opcode;
    if (is_move(i, RSP, RBP))
        return state == NO_FRAME ? 0 : VARYING;
    if (state < 0)
        return state;
    int64_t distance = state;
    bool adjusts = (opcode == 0x81 || opcode == 0x83) && i->wide && i->rm == RSP;
    if (opcode >> 3 == 0x50 >> 3 || opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
        (opcode == GROUP_FF && i->extension == 6))
        distance += 8;
    else if (opcode >> 3 == 0x58 >> 3 || opcode == 0x8f || opcode == 0x9d)
        distance -= 8;
    else if (adjusts && (i->extension == 0 || i->extension == 5))
        distance += i->extension ? i->immediate : -i->immediate;
    else if (computes_stack_pointer(i))
        return VARYING;
    return distance >= 0 && distance <= INT32_MAX ? (int32_t)distance : VARYING;
}

static bool is_table_jump(const struct instruction *i)
{
    return i->opcode == GROUP_FF && i->extension == 4;
}

static bool falls_through(const struct instruction *i)
{
    static const unsigned ends[] = {0xc2, 0xc3, 0xcc, 0xe9, 0xeb, 0xf4, TWO_BYTE_OPCODE | 0x0b};
    for (size_t end = 0; end < COUNT_OF(ends); end++)
        if (i->opcode == ends[end])
            return false;
    return !is_table_jump(i);
}

static bool is_branch(const struct instruction *i)
{
    return i->opcode >> 4 == 7 || i->opcode >> 4 == (TWO_BYTE_OPCODE | 0x80) >> 4 ||
           i->opcode >> 2 == 0xe0 >> 2 || i->opcode == 0xe9 || i->opcode == 0xeb;
}

static void follow_pending(struct walk *walk)
{
    while (walk->pending_count) {
        size_t offset = walk->pending[--walk->pending_count];
        struct instruction i;
        if (!instruction_parse(walk->code + offset, walk->size - offset, &i)) {
            walk->undecodable = true;
            return;
        }
        if (walk->wanted - offset < i.length)
            walk->answer = merge(walk->answer, walk->states[offset]);
        int32_t state = state_after(&i, walk->states[offset]);
        if (is_branch(&i))
            reach(walk, offset + i.length + (size_t)i.immediate, state);
        if (falls_through(&i))
            reach(walk, offset + i.length, state);
        if (is_table_jump(&i) && state >= 0)
            walk->at_table_jump = merge(walk->at_table_jump, state);
    }
}

/* The cases of a switch are the code that no branch names. Padding between them is harmless. */
static void follow_cases(struct walk *walk)
{
    struct instruction i;
    for (size_t offset = 0; walk->answer == UNSEEN && !walk->undecodable &&
                            instruction_parse(walk->code + offset, walk->size - offset, &i);
         offset += i.length) {
        bool padding = i.opcode == 0x90 || i.opcode == (TWO_BYTE_OPCODE | 0x1f);
        if (walk->states[offset] == UNSEEN && !padding) {
            reach(walk, offset, walk->at_table_jump);
            follow_pending(walk);
        }
    }
}

int64_t frame_pointer_distance(const unsigned char *code, size_t size, size_t offset)
{
    AUTO_FREE int32_t *states = must_have(reallocarray(NULL, size + 1, sizeof *states));
    for (size_t i = 0; i < size; i++)
        states[i] = UNSEEN;
    struct walk walk = {code, size, states, .at_table_jump = UNSEEN, offset, UNSEEN, false};
    reach(&walk, 0, NO_FRAME);
    follow_pending(&walk);
    if (walk.at_table_jump != UNSEEN)
        follow_cases(&walk);
    free(walk.pending);
    return walk.undecodable || walk.answer < 0 ? -1 : walk.answer;
}
