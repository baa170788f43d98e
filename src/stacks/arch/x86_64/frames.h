/* What unwinding must know about x86-64, beyond what the tables say. */
#ifndef PERCH_STACKS_FRAMES_H
#define PERCH_STACKS_FRAMES_H

#include "base/util.h"

enum {
    FRAME_POINTER = 6,    /* its DWARF number */
    RETURN_REGISTER = 16, /* the column of the return address */
    HAS_LINK_REGISTER = 0,
    SIGRETURN_FIRST_STEP = 7, /* the size of the first instruction below */
};

/* mov $SYS_rt_sigreturn, %rax; syscall */
static const unsigned char sigreturn_code[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};

/* Both judge the code from a function's start up to some place in it. */

/* mov %rsp, %rbp, in either encoding */
static inline bool sets_frame_pointer(const unsigned char *code, size_t size)
{
    return memmem(code, size, "\x48\x89\xe5", 3) || memmem(code, size, "\x48\x8b\xec", 3);
}

/* Arithmetic on %rsp, which may bare an old return address. What a push leaves there is no code. */
static inline bool may_reserve_stack(const unsigned char *code, size_t size)
{
    for (size_t at = 0; at + 3 <= size; at++) {
        unsigned char operation = code[at + 1], operands = code[at + 2];
        bool by_number = operation == 0x81 || operation == 0x83;
        bool by_register = operation == 0x29 || operation == 0x89;
        if ((code[at] & 0xfb) == 0x48 &&
            (((by_number || by_register) && (operands & 0xc7) == 0xc4) ||
             (operation == 0x8d && (operands & 0x38) == 0x20)))
            return true;
    }
    return false;
}

#endif
