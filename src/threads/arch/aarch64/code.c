/*
 * A function that calls nothing keeps its return address in the link register. Its caller has saved
 * its own, though, and the call before that address names the caller, whose code shows the rest.
 */
#include "threads/arch/code.h"

#include "threads/proof.h"

enum { LINK_REGISTER = 30, STEP = 4, MOST_SLOTS = 1024, LARGEST_FUNCTION = 256 * 1024 };

#define BRANCH 0x14000000U
#define CALL 0x94000000U
#define BRANCH_MASK 0xfc000000U
#define LANDING_PAD 0xd503245fU

const unsigned code_frame_pointer = 29, code_argument_registers[6] = {0, 1, 2, 3, 4, 5};

static uint64_t branch_target(uint64_t address, uint32_t instruction)
{
    return address + (uint64_t)((int64_t)(int32_t)(instruction << 6) >> 4);
}

/* BLR, with or without authentication. */
static bool calls_register(uint32_t instruction)
{
    return (instruction & 0xfefff000U) == 0xd63f0000U;
}

/* An entry of the PLT loads x17 from a slot, by way of x16. */
static uint64_t beyond_stub(const struct space *space, uint64_t address)
{
    uint32_t code[3] = {0};
    space->read_some(space, address, code, sizeof code);
    size_t at = code[0] == LANDING_PAD;
    uint32_t page = code[at], load = code[at + 1];
    if ((page & 0x9f00001fU) != 0x90000010U || (load & 0xffc003ffU) != 0xf9400211U)
        return address;
    int64_t pages = (int32_t)((page >> 5 << 13) | (page >> 29 & 3) << 11) >> 11;
    uint64_t slot = align_down(address + at * STEP, 4096) + (uint64_t)pages * 4096 +
                    (uint64_t)(load >> 10 & 0xfff) * 8;
    space_read(space, slot, &address, sizeof address);
    return address & MACHINE_ADDRESS_MASK;
}

struct call_site code_call_before(const struct space *space, uint64_t return_address)
{
    uint32_t instruction = 0;
    uint64_t address = return_address - STEP;
    if (address % STEP == 0)
        space_read(space, address, &instruction, sizeof instruction);
    if ((instruction & BRANCH_MASK) == CALL)
        return (struct call_site){DIRECT_CALL,
                                  beyond_stub(space, branch_target(address, instruction))};
    return (struct call_site){calls_register(instruction) ? INDIRECT_CALL : NOT_A_CALL, 0};
}

struct function_code {
    struct range range;
    uint32_t *instructions;
    size_t count;
};

static struct function_code read_function(const struct proof *proof, uint64_t address)
{
    struct function_code code = {.range = proof_function_at(proof, address)};
    size_t size = code.range.end - code.range.start;
    if (!size || size > LARGEST_FUNCTION)
        return code;
    code.instructions = must_have(malloc(size));
    if (space_read(proof->memory, code.range.start, code.instructions, size))
        code.count = size / STEP;
    return code;
}

/* Where the function's instruction jumps to in another function, or 0. */
static uint64_t tail_call_at(const struct proof *proof, const struct function_code *code, size_t i)
{
    uint64_t target = branch_target(code->range.start + i * STEP, code->instructions[i]);
    bool leaves =
        (code->instructions[i] & BRANCH_MASK) == BRANCH && !range_has(code->range, target);
    return leaves ? beyond_stub(proof->memory, target) : 0;
}

static bool leads_to_leaf(const struct proof *proof, uint64_t target)
{
    if (target == proof->function.start)
        return true;
    struct function_code code = read_function(proof, target);
    bool found = false;
    for (size_t i = 0; i < code.count && !found; i++)
        found = tail_call_at(proof, &code, i) == proof->function.start;
    free(code.instructions);
    return found;
}

/* The return address of the function's first call of the leaf, or 0; with 1 added if in doubt. */
static uint64_t find_call_of_leaf(const struct proof *proof, uint64_t function)
{
    struct entry *known =
        table_find(proof->frame_sizes, table_key(function, proof->function.start));
    if (known)
        return known->value;
    struct function_code code = read_function(proof, function);
    uint64_t found = 0;
    bool in_doubt = false;
    for (size_t i = 0; i < code.count; i++) {
        uint64_t address = code.range.start + i * STEP;
        uint32_t instruction = code.instructions[i];
        in_doubt |= calls_register(instruction);
        if ((instruction & BRANCH_MASK) != CALL ||
            !leads_to_leaf(proof, beyond_stub(proof->memory, branch_target(address, instruction))))
            continue;
        in_doubt |= found != 0;
        found = found ? found : address + STEP;
    }
    free(code.instructions);
    /* A call through a lazy PLT may lead to the leaf only later, so a miss is not kept. */
    if (found)
        table_add(proof->frame_sizes, table_key(function, proof->function.start))->value =
            found + in_doubt;
    return found ? found + in_doubt : 0;
}

/* Supposes that the leaf's caller is `function`, and has saved its return address in `slot`. */
static bool try_caller(struct proof *proof, uint64_t function, uint64_t slot, uint64_t word)
{
    uint64_t found = find_call_of_leaf(proof, function);
    if (!found)
        return false;
    struct native_stack *stack = proof->stack;
    struct thread_snapshot before = proof->thread;
    size_t depth = proof->depth + 1;
    proof_suppose(proof, LINK_REGISTER, align_down(found, STEP));
    if (stack->end == UNWIND_NEEDS_REGISTER && stack->count == depth + 1)
        proof_suppose(proof, code_frame_pointer, slot - 8);
    struct native_frame *caller = &stack->frames[depth];
    /* No dead frame fits below a record that lies at the very bottom of the caller's frame. */
    bool proved = stack->count > depth + 1 && caller[1].pc + 1 == word && slot < caller->cfa &&
                  (slot - caller->sp <= 8 || proof_chain_holds(proof, depth + 1));
    if (!proved)
        proof->thread = before;
    else if (found % STEP)
        caller->location = location_of_function(caller->location);
    return proved;
}

static bool try_slot(struct proof *proof, uint64_t slot, uint64_t word)
{
    struct call_site call = code_call_before(proof->memory, word);
    if (call.how != DIRECT_CALL)
        return false;
    bool proved = try_caller(proof, call.target, slot, word);
    struct function_code code =
        proved ? (struct function_code){0} : read_function(proof, call.target);
    for (size_t i = 0; i < code.count && !proved; i++) {
        uint64_t next = tail_call_at(proof, &code, i);
        proved = next && try_caller(proof, next, slot, word);
    }
    free(code.instructions);
    return proved;
}

bool code_prove_register(struct proof *proof)
{
    if (proof->stack->needed_register != LINK_REGISTER)
        return false;
    uint64_t word, slot = proof->frame.sp;
    for (int i = 0; i < MOST_SLOTS && proof_read_slot(proof, slot, &word); i++, slot += 8) {
        if (!word || !proof_function_at(proof, word - 1).end)
            continue;
        if (try_slot(proof, slot, word))
            return true;
        /* This may be the caller's own record, and then all above it belongs to others. */
        if (code_call_before(proof->memory, word).how == INDIRECT_CALL)
            return false;
    }
    return false;
}
