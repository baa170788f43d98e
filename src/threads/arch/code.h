/* Reading machine code, to work out registers that the kernel does not show. One folder a
 * processor. */
#ifndef PERCH_THREADS_ARCH_CODE_H
#define PERCH_THREADS_ARCH_CODE_H

#include "process/space.h"

/* DWARF numbers. */
extern const unsigned code_frame_pointer, code_argument_registers[6];

struct call_site {
    enum { NOT_A_CALL, DIRECT_CALL, INDIRECT_CALL } how;
    uint64_t target; /* of a direct one, beyond any PLT stub */
};

struct call_site code_call_before(const struct space *space, uint64_t return_address);

struct proof;

/* Finds the register that the proof's last frame needs, by what only this processor's code shows.
 */
bool code_prove_register(struct proof *proof);

#endif
