#include "patch/arch/x86_64/instruction.h"

const bool machine_can_patch = true;

bool instruction_decode(struct instruction *instruction, const unsigned char *bytes, size_t size,
                        uint64_t address)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(
            ZydisDecoderDecodeFull(&decoder, bytes, size, &instruction->is, instruction->operands)))
        return false;
    instruction->address = address;
    instruction->next = address + instruction->is.length;
    instruction->target = instruction->referred = 0;
    instruction->memory = NULL;
    for (size_t i = 0; i < instruction->is.operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.is_relative)
            instruction->target = instruction->next + operand->imm.value.u;
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
            instruction->memory = &operand->mem;
    }
    if (instruction->memory && instruction->memory->base == ZYDIS_REGISTER_RIP)
        instruction->referred = instruction->next + (uint64_t)instruction->memory->disp.value;
    return true;
}

bool instruction_read(struct instruction *instruction, const struct module_code *code,
                      uint64_t address)
{
    size_t size;
    const unsigned char *bytes = elf_view_at(code->view, address, &size);
    return bytes && instruction_decode(instruction, bytes, size, address);
}
