/* As much of an x86-64 instruction as it takes to follow branches and the stack pointer. */
#ifndef PERCH_THREADS_INSTRUCTION_H
#define PERCH_THREADS_INSTRUCTION_H

#include "base/util.h"

enum { TWO_BYTE_OPCODE = 0x100, OTHER_OPCODE = 0x200, NO_REGISTER = 255 };

struct instruction {
    size_t length;
    unsigned opcode;
    unsigned extension; /* the middle bits of ModRM, where they choose the operation */
    unsigned reg, rm;   /* as encoded; `rm` is NO_REGISTER for memory */
    bool wide;
    int64_t immediate;
};

bool instruction_parse(const unsigned char *code, size_t size, struct instruction *instruction);

/*
 * How far above the stack pointer the frame pointer is when the function whose code this is stands
 * at `offset`, or at the end of the instruction there. -1 unless it is the same on every path.
 */
int64_t frame_pointer_distance(const unsigned char *code, size_t size, size_t offset);

#endif
