/* Rewrites a function's first instructions so that they do the same from its slot. */
#include "patch/arch/x86_64/instruction.h"

enum { CALL_IN_MODRM = 2 << 3, JUMP_IN_MODRM = 4 << 3 };

static const unsigned char push_from[] = {0xff, 0x35}, jump_through[] = {0xff, 0x25},
                           jump[] = {0xe9};

static bool is_plain_condition(const struct instruction *instruction)
{
    bool is_near = instruction->is.opcode_map == ZYDIS_OPCODE_MAP_0F;
    return (instruction->is.opcode & 0xf0) == (is_near ? 0x80 : 0x70);
}

/* A call becomes a push and a jump, after which an operand would see another stack pointer. */
static bool can_move_call(const struct instruction *instruction)
{
    const ZydisDecodedOperand *operand = instruction->operands;
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return operand->reg.value != ZYDIS_REGISTER_RSP;
    return instruction->target || instruction->memory->base != ZYDIS_REGISTER_RSP;
}

bool instruction_can_move(const struct instruction *instruction, bool is_last)
{
    const ZydisDecodedInstruction *is = &instruction->is;
    if (is->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
        is->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED ||
        (is->meta.branch_type && is->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE) ||
        (is->attributes & ZYDIS_ATTRIB_IS_RELATIVE && !instruction->target &&
         !instruction->referred))
        return false;
    switch (is->meta.category) {
    case ZYDIS_CATEGORY_CALL:
        return is_last && can_move_call(instruction);
    case ZYDIS_CATEGORY_UNCOND_BR:
    case ZYDIS_CATEGORY_RET:
        return is_last;
    case ZYDIS_CATEGORY_COND_BR:
        return instruction->target && is_plain_condition(instruction);
    /* The kernel restarts a system call by stepping back, and a trap's handler may go by its place.
     */
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_INTERRUPT:
        return false;
    default:
        return !instruction->target && !instruction_is(instruction, ZYDIS_MNEMONIC_UD0) &&
               !instruction_is(instruction, ZYDIS_MNEMONIC_UD1) &&
               !instruction_is(instruction, ZYDIS_MNEMONIC_UD2);
    }
}

struct emitter {
    unsigned char *bytes;
    size_t used, size;
    uint64_t address; /* of the bytes */
    bool failed;
};

static unsigned char *emit(struct emitter *out, const void *bytes, size_t size)
{
    out->failed |= out->used + size > out->size;
    if (out->failed)
        return NULL;
    out->used += size;
    return memcpy(out->bytes + out->used - size, bytes, size);
}

/* From the end of what has been emitted, and `pending` more bytes. */
static int32_t distance_to(struct emitter *out, size_t pending, uint64_t target)
{
    int64_t distance = (int64_t)(target - (out->address + out->used + pending));
    out->failed |= distance != (int32_t)distance;
    return (int32_t)distance;
}

static void emit_relative(struct emitter *out, const unsigned char *opcode, size_t size,
                          uint64_t target)
{
    emit(out, opcode, size);
    int32_t distance = distance_to(out, sizeof distance, target);
    emit(out, &distance, sizeof distance);
}

/* A callee gets the return address that it always got, so exceptions find the function's tables. */
static void move(struct emitter *out, const struct instruction *instruction,
                 const unsigned char *bytes, uint64_t behind_at)
{
    const ZydisDecodedInstruction *is = &instruction->is;
    bool is_call = is->meta.category == ZYDIS_CATEGORY_CALL;
    if (is_call)
        emit_relative(out, push_from, sizeof push_from, behind_at);
    if (is->meta.category == ZYDIS_CATEGORY_COND_BR) {
        const unsigned char near[] = {0x0f, 0x80 | (is->opcode & 0xf)};
        emit_relative(out, near, sizeof near, instruction->target);
        return;
    }
    if (instruction->target) {
        emit_relative(out, jump, sizeof jump, instruction->target);
        return;
    }
    unsigned char *copy = emit(out, bytes, is->length);
    if (copy && is_call)
        copy[is->raw.modrm.offset] ^= CALL_IN_MODRM ^ JUMP_IN_MODRM;
    if (copy && instruction->referred) {
        int32_t distance = distance_to(out, 0, instruction->referred);
        memcpy(copy + is->raw.disp.offset, &distance, sizeof distance);
    }
}

bool machine_fill_slot(struct patch_slot *slot, uint64_t at, uint64_t hook_at, struct patch *patch)
{
    slot->self = at;
    slot->site = patch->site;
    slot->behind = patch->site + patch->length;
    slot->number = patch->number;
    memcpy(slot->original, patch->original, PATCH_SIZE);

    struct emitter site = {slot->jump, 0, sizeof slot->jump, patch->site, false};
    emit_relative(&site, jump, sizeof jump, at);

    struct emitter enter = {slot->enter, 0, sizeof slot->enter, at, false};
    emit_relative(&enter, push_from, sizeof push_from, at + offsetof(struct patch_slot, self));
    emit_relative(&enter, jump_through, sizeof jump_through, hook_at);

    struct emitter moved = {slot->moved, 0, sizeof slot->moved,
                            at + offsetof(struct patch_slot, moved), false};
    struct instruction instruction;
    for (size_t offset = 0; offset < PATCH_SIZE; offset += instruction.is.length) {
        const unsigned char *bytes = patch->original + offset;
        if (!instruction_decode(&instruction, bytes, patch->length - offset, patch->site + offset))
            return false;
        patch->moved_to[offset] = (uint8_t)moved.used;
        move(&moved, &instruction, bytes, at + offsetof(struct patch_slot, behind));
    }
    emit_relative(&moved, jump, sizeof jump, slot->behind);
    return !site.failed && !enter.failed && !moved.failed;
}
