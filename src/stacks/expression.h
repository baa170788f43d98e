/* The DWARF expressions that unwind tables use. libdw decodes them, and has no call to run one. */
#ifndef PERCH_STACKS_EXPRESSION_H
#define PERCH_STACKS_EXPRESSION_H

#include "base/util.h"

#include <elfutils/libdw.h>

struct expression_inputs {
    bool (*read_register)(void *context, uint64_t number, uint64_t *value);
    bool (*read_word)(void *context, uint64_t address, uint64_t *value);
    void *context;
    uint64_t cfa;
};

/* Fails if an input does, or at a step that makes no sense here. */
bool expression_run(const Dwarf_Op *steps, size_t count, const struct expression_inputs *inputs,
                    uint64_t *result);

#endif
