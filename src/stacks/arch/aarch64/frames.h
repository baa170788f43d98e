/* What unwinding must know about aarch64, beyond what the tables say. */
#ifndef PERCH_STACKS_FRAMES_H
#define PERCH_STACKS_FRAMES_H

#include "base/util.h"

enum {
    FRAME_POINTER = 29,   /* its DWARF number */
    RETURN_REGISTER = 30, /* the column of the return address */
    HAS_LINK_REGISTER = 1,
    SIGRETURN_FIRST_STEP = 4, /* the size of the first instruction below */
};

/* mov x8, #SYS_rt_sigreturn; svc #0 */
static const unsigned char sigreturn_code[] = {0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4};

static inline bool has_instruction(const unsigned char *code, size_t size, uint32_t mask,
                                   uint32_t bits)
{
    for (size_t at = 0; at + sizeof bits <= size; at += sizeof bits) {
        uint32_t instruction;
        memcpy(&instruction, code + at, sizeof instruction);
        if ((instruction & mask) == bits)
            return true;
    }
    return false;
}

/* Both judge the code from a function's start up to some place in it. */

/* add x29, sp, #N */
static inline bool sets_frame_pointer(const unsigned char *code, size_t size)
{
    return has_instruction(code, size, 0xffc003ff, 0x910003fd);
}

/* sub sp, sp, #N, or any load or store at sp */
static inline bool may_reserve_stack(const unsigned char *code, size_t size)
{
    return has_instruction(code, size, 0xff8003ff, 0xd10003ff) ||
           has_instruction(code, size, 0x0a0003e0, 0x080003e0);
}

#endif
