#include "threads/proof.h"

#include "session/arch/arch.h"
#include "threads/arch/code.h"

/*
 * A thread's first function is called through a pointer, up to three frames from the root. No other
 * function has ever been there, so those links cannot mislead.
 */
enum { ROOT_LINKS = 3, MOST_TRIALS = 64, LONGEST_SEARCH = 1 << 20 };

bool proof_read_slot(struct proof *proof, uint64_t address, uint64_t *word)
{
    const struct thread_snapshot *thread = &proof->thread;
    uint64_t offset = address - thread->registers[MACHINE_SP];
    if (offset >= thread->stack_size || thread->stack_size - offset < sizeof *word) {
        proof->ran_off_copy = true;
        return false;
    }
    memcpy(word, thread->stack + offset, sizeof *word);
    *word &= MACHINE_ADDRESS_MASK;
    return true;
}

void proof_suppose(struct proof *proof, unsigned number, uint64_t value)
{
    proof->thread.registers[number] = value;
    proof->thread.unknown &= ~(UINT64_C(1) << number);
    unwind_stack(proof->space, &proof->thread, proof->stack);
    proof->ran_off_copy |= proof->stack->end == UNWIND_OFF_COPY;
}

static struct range function_of(const struct location *location, uint64_t address)
{
    struct range range = location_function(location);
    uint64_t bias = address - location->address;
    return range.end ? (struct range){range.start + bias, range.end + bias} : range;
}

struct range proof_function_at(const struct proof *proof, uint64_t address)
{
    return function_of(address_space_locate(proof->space, address), address);
}

enum link { LINK_PROVED, LINK_POSSIBLE, LINK_WRONG };

static enum link judge_link(const struct proof *proof, uint64_t return_address, struct range callee)
{
    struct call_site call = code_call_before(proof->memory, return_address);
    if (call.how == INDIRECT_CALL)
        return LINK_POSSIBLE;
    return call.how == DIRECT_CALL && call.target == callee.start ? LINK_PROVED : LINK_WRONG;
}

static enum link judge_chain(const struct proof *proof, size_t depth)
{
    const struct native_stack *stack = proof->stack;
    enum link worst = stack->end == UNWIND_WHOLE ? LINK_PROVED : LINK_WRONG;
    for (size_t i = depth; worst != LINK_WRONG && i + 1 + ROOT_LINKS < stack->count; i++) {
        const struct native_frame *frame = &stack->frames[i];
        enum link link =
            judge_link(proof, frame[1].pc + 1, function_of(frame->location, frame->pc));
        worst = MAX(worst, link);
    }
    return worst;
}

bool proof_chain_holds(const struct proof *proof, size_t depth)
{
    return judge_chain(proof, depth) == LINK_PROVED;
}

static bool function_recurs(const struct proof *proof)
{
    for (size_t i = proof->depth + 1; i < proof->stack->count; i++)
        if (range_has(proof->function, proof->stack->frames[i].pc))
            return true;
    return false;
}

/*
 * For a frame whose size varies. Its return address is somewhere above, and dead frames may lie in
 * between. Their chain can join the live one only through a call that went to another function,
 * through a pointer, or to this function once more. So a chain with none of those is the live one.
 */
static bool search_for_frame(struct proof *proof)
{
    uint64_t word, start = proof->frame.sp;
    int trials = 0;
    for (uint64_t slot = start + 8; slot - start < LONGEST_SEARCH && trials < MOST_TRIALS &&
                                    proof_read_slot(proof, slot, &word);
         slot += 8) {
        if (!word || !proof_function_at(proof, word - 1).end)
            continue;
        enum link own = judge_link(proof, word, proof->function);
        if (own == LINK_WRONG)
            continue;
        trials++;
        proof_suppose(proof, code_frame_pointer, slot - 8);
        enum link chain = judge_chain(proof, proof->depth + 1);
        if (function_recurs(proof) && proof->stack->end == UNWIND_WHOLE &&
            (own == LINK_PROVED || chain != LINK_WRONG))
            return false;
        if (chain != LINK_WRONG)
            return own == LINK_PROVED && chain == LINK_PROVED;
    }
    return false;
}

static bool prove_register(struct proof *proof)
{
    struct native_stack *stack = proof->stack;
    proof->depth = stack->count - 1;
    proof->frame = stack->frames[proof->depth];
    proof->function = function_of(proof->frame.location, proof->frame.pc);
    if (!proof->function.end)
        return false;
    struct thread_snapshot before = proof->thread;
    unsigned needed = stack->needed_register;
    if (code_prove_register(proof))
        return true;
    proof->thread = before;
    if (needed == code_frame_pointer && search_for_frame(proof))
        return true;
    proof->thread = before;
    unwind_stack(proof->space, &proof->thread, stack);
    return false;
}

static bool returns_from_signal(const struct space *memory, uint64_t address)
{
    char code[32] = "";
    memory->read_some(memory, address, code, sizeof code);
    for (const struct pattern *pattern = arch_restorer_patterns; pattern->length; pattern++)
        if (memmem(code, pattern->length + 1, pattern->bytes, pattern->length))
            return true;
    return false;
}

/* A smashed stack may hold addresses of code, but hardly ones that follow a call. */
static void drop_false_callers(const struct proof *proof)
{
    struct native_stack *stack = proof->stack;
    for (size_t i = 1; i < stack->count; i++) {
        const struct native_frame *frame = &stack->frames[i];
        if (!frame->location->file ||
            code_call_before(proof->memory, frame->pc + 1).how != NOT_A_CALL)
            continue;
        if (returns_from_signal(proof->memory, frame->pc)) {
            i++;
            continue;
        }
        stack->count = i;
        stack->end = UNWIND_NOT_CODE;
    }
}

void proof_unwind(struct proof *proof)
{
    unwind_stack(proof->space, &proof->thread, proof->stack);
    /* The link register may be needed, and after it the frame pointer. */
    for (int round = 0; round < 2; round++)
        if (proof->stack->end != UNWIND_NEEDS_REGISTER || !prove_register(proof))
            break;
    if (proof->stack->end != UNWIND_WHOLE)
        drop_false_callers(proof);
}
