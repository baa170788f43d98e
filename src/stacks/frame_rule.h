/* How to get from a frame at some location to its caller. It is worked out once, and kept. */
#ifndef PERCH_STACKS_FRAME_RULE_H
#define PERCH_STACKS_FRAME_RULE_H

#include "stacks/elf_file.h"
#include "stacks/location.h"

#include <elfutils/libdw.h>

enum rule_kind {
    RULE_OFFSETS,       /* the CFA is a register plus an offset, and registers are saved near it */
    RULE_EXPRESSIONS,   /* anything else that DWARF can say */
    RULE_FRAME_POINTER, /* no table covers the location */
    RULE_NONE,          /* nor does its function keep a frame pointer */
    RULE_SIGNAL_RETURN, /* the kernel's signal frame is on top of the stack */
    RULE_OUTERMOST,
};

struct saved_register {
    uint32_t number;
    int32_t offset; /* from the CFA */
};

struct frame_rule {
    enum rule_kind kind;
    bool caller_was_interrupted; /* so its address is no return address */
    uint8_t cfa_register, return_register, saved_count;
    int64_t cfa_offset;
    Dwarf_Frame *expressions;
    struct saved_register saved[];
};

const struct frame_rule *frame_rule_find(const struct location *location);

static inline const struct frame_rule *frame_rule_of(const struct location *location)
{
    return location->rule ? location->rule : frame_rule_find(location);
}

void frame_rule_free(struct frame_rule *rule);

#endif
