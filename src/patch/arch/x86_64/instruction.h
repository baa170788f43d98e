/* One instruction, as Zydis decodes it. */
#ifndef PERCH_PATCH_INSTRUCTION_H
#define PERCH_PATCH_INSTRUCTION_H

#include "patch/arch/arch.h"

#include <Zydis/Zydis.h>

struct instruction {
    ZydisDecodedInstruction is;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    uint64_t address, next;
    uint64_t target;                      /* of a direct branch, or 0 */
    const ZydisDecodedOperandMem *memory; /* the operand that it spells out, or NULL */
    uint64_t referred;                    /* by that operand, if it is relative to rip, or 0 */
};

bool instruction_decode(struct instruction *instruction, const unsigned char *bytes, size_t size,
                        uint64_t address);
bool instruction_read(struct instruction *instruction, const struct module_code *code,
                      uint64_t address);

static inline bool instruction_is(const struct instruction *instruction, ZydisMnemonic mnemonic)
{
    return instruction->is.mnemonic == mnemonic;
}

/* Whether it would do the same from a slot. Only the last of those that move may leave for good. */
bool instruction_can_move(const struct instruction *instruction, bool is_last);

#endif
