/* What unwinding must know about aarch64, beyond what the tables say. */
#ifndef PERCH_STACKS_FRAMES_H
#define PERCH_STACKS_FRAMES_H

enum {
    FRAME_POINTER = 29,   /* its DWARF number */
    RETURN_REGISTER = 30, /* the column of the return address */
    HAS_LINK_REGISTER = 1,
    SIGRETURN_FIRST_STEP = 4, /* the size of the first instruction below */
};

/* mov x8, #SYS_rt_sigreturn; svc #0 */
static const unsigned char sigreturn_code[] = {0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4};

#endif
