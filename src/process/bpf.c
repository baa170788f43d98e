#include "process/bpf.h"

#include "base/util.h"

#include <linux/seccomp.h>

struct value {
    uint32_t bits;
    bool known;
};

/* What holds whenever an instruction is reached. Jumps only go forward, so one pass suffices. */
struct state {
    bool reached;
    struct value a, x, memory[BPF_MEMWORDS];
};

static struct value constant(uint32_t bits)
{
    return (struct value){bits, true};
}

static void merge_value(struct value *into, struct value other)
{
    into->known &= other.known && other.bits == into->bits;
}

static void merge(struct state *into, const struct state *other)
{
    if (!into->reached)
        *into = *other;
    merge_value(&into->a, other->a);
    merge_value(&into->x, other->x);
    for (size_t i = 0; i < BPF_MEMWORDS; i++)
        merge_value(&into->memory[i], other->memory[i]);
}

static struct value load_call(const struct bpf_call *call, uint32_t offset)
{
    if (offset == offsetof(struct seccomp_data, nr))
        return constant((uint32_t)call->number);
    if (offset == offsetof(struct seccomp_data, arch))
        return constant(call->architecture);
    size_t index = (offset - offsetof(struct seccomp_data, args)) / 8;
    if (index >= COUNT_OF(call->arguments) || !(call->known & 1U << index))
        return (struct value){0};
    return constant((uint32_t)(call->arguments[index] >> (offset % 8 ? 32 : 0)));
}

static struct value load(const struct state *state, const struct sock_filter *step,
                         const struct bpf_call *call)
{
    switch (BPF_MODE(step->code)) {
    case BPF_ABS:
        return load_call(call, step->k);
    case BPF_IMM:
        return constant(step->k);
    case BPF_LEN:
        return constant(sizeof(struct seccomp_data));
    case BPF_MEM:
        return state->memory[step->k % BPF_MEMWORDS];
    default:
        return (struct value){0};
    }
}

static struct value calculate(unsigned operation, struct value left, struct value right)
{
    uint32_t a = left.bits, b = right.bits;
    bool known = left.known && right.known;
    switch (operation) {
    case BPF_ADD:
        return (struct value){a + b, known};
    case BPF_SUB:
        return (struct value){a - b, known};
    case BPF_MUL:
        return (struct value){a * b, known};
    case BPF_DIV:
        return (struct value){b ? a / b : 0, known && b};
    case BPF_OR:
        return (struct value){a | b, known};
    case BPF_AND:
        return (struct value){a & b, known || (right.known && b == 0)};
    case BPF_XOR:
        return (struct value){a ^ b, known};
    case BPF_LSH:
        return (struct value){a << (b & 31), known};
    case BPF_RSH:
        return (struct value){a >> (b & 31), known};
    case BPF_NEG:
        return (struct value){0 - a, left.known};
    default:
        return (struct value){0};
    }
}

static struct value operand(const struct state *state, const struct sock_filter *step)
{
    return BPF_SRC(step->code) == BPF_X ? state->x : constant(step->k);
}

static void apply(struct state *state, const struct sock_filter *step, const struct bpf_call *call)
{
    unsigned class = BPF_CLASS(step->code);
    if (class == BPF_LD || class == BPF_LDX)
        *(class == BPF_LD ? &state->a : &state->x) = load(state, step, call);
    else if (class == BPF_ST || class == BPF_STX)
        state->memory[step->k % BPF_MEMWORDS] = class == BPF_ST ? state->a : state->x;
    else if (class == BPF_ALU)
        state->a = calculate(BPF_OP(step->code), state->a, operand(state, step));
    else if (class == BPF_MISC && BPF_MISCOP(step->code) == BPF_TAX)
        state->x = state->a;
    else if (class == BPF_MISC)
        state->a = state->x;
}

/* How many instructions a step may skip: two counts, which are equal if it is certain. */
static void find_skips(const struct state *state, const struct sock_filter *step, size_t skips[2])
{
    skips[0] = skips[1] = 0;
    if (BPF_CLASS(step->code) != BPF_JMP)
        return;
    unsigned test = BPF_OP(step->code);
    struct value other = operand(state, step);
    uint32_t a = state->a.bits, b = other.bits;
    bool taken = test == BPF_JEQ   ? a == b
                 : test == BPF_JGT ? a > b
                 : test == BPF_JGE ? a >= b
                                   : a & b;
    skips[0] = test == BPF_JA ? step->k : taken ? step->jt : step->jf;
    bool certain = test == BPF_JA || (state->a.known && other.known);
    skips[1] = certain ? skips[0] : taken ? step->jf : step->jt;
}

uint32_t bpf_harsher(uint32_t a, uint32_t b)
{
    return (int32_t)(b & SECCOMP_RET_ACTION_FULL) < (int32_t)(a & SECCOMP_RET_ACTION_FULL) ? b : a;
}

uint32_t bpf_worst_action(const struct sock_filter *filter, size_t length,
                          const struct bpf_call *call)
{
    AUTO_FREE struct state *states =
        length && length <= BPF_MAXINSNS ? calloc(length, sizeof *states) : NULL;
    if (!states)
        return SECCOMP_RET_KILL_PROCESS;
    states[0] = (struct state){.reached = true, .a = constant(0), .x = constant(0)};
    uint32_t worst = SECCOMP_RET_ALLOW;
    for (size_t at = 0; at < length; at++) {
        struct state *state = &states[at];
        if (!state->reached)
            continue;
        if (BPF_CLASS(filter[at].code) == BPF_RET) {
            struct value result =
                BPF_RVAL(filter[at].code) == BPF_A ? state->a : constant(filter[at].k);
            worst = bpf_harsher(worst, result.known ? result.bits : SECCOMP_RET_KILL_PROCESS);
            continue;
        }
        size_t skips[2];
        apply(state, &filter[at], call);
        find_skips(state, &filter[at], skips);
        for (size_t i = 0; i < 2; i++) {
            if (skips[i] >= length - at - 1)
                return SECCOMP_RET_KILL_PROCESS;
            merge(&states[at + 1 + skips[i]], state);
        }
    }
    return worst;
}
