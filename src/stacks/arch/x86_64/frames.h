/* What unwinding must know about x86-64, beyond what the tables say. */
#ifndef PERCH_STACKS_FRAMES_H
#define PERCH_STACKS_FRAMES_H

enum {
    FRAME_POINTER = 6,    /* its DWARF number */
    RETURN_REGISTER = 16, /* the column of the return address */
    HAS_LINK_REGISTER = 0,
    SIGRETURN_FIRST_STEP = 7, /* the size of the first instruction below */
};

/* mov $SYS_rt_sigreturn, %rax; syscall */
static const unsigned char sigreturn_code[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};

#endif
