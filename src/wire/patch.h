/*
 * A patched function starts with a jump to its slot, in an area of code near its module. The areas
 * are also the record of what was changed, so a later perch of any release can undo it: nothing
 * here may change unless PATCH_MAGIC does.
 *
 * A slot is never changed or unmapped, because a thread may be in it at any time. The next patch of
 * the same function uses it again.
 */
#ifndef PERCH_WIRE_PATCH_H
#define PERCH_WIRE_PATCH_H

#include <stdint.h>

/* An area is a mapping of a memfd whose name is this, followed by the tool's. */
#define PATCH_AREA_NAME "perch-patches-"
#define PATCH_MAGIC UINT64_C(0x3168637461706570)

enum { PATCH_SIZE = 5, MOST_PATCHES = 65536, LARGEST_PATCH_AREA = 1 << 20 };

struct patch_slot {
    _Alignas(32) unsigned char enter[12]; /* pushes `self`, and jumps to the area's hook */
    unsigned char moved[44];              /* does what the replaced instructions did, and goes on */
    uint64_t self;
    uint64_t site;   /* of the jump */
    uint64_t behind; /* the first instruction that was not moved */
    uint32_t number; /* tells the tool which function this is */
    unsigned char original[PATCH_SIZE], jump[PATCH_SIZE];
};

struct patch_head {
    _Alignas(32) uint64_t magic;
    uint64_t hook;
    int32_t agent_tid; /* in the target's namespace. Once it has gone, the patches are abandoned. */
};

struct patch_area {
    struct patch_head head;
    struct patch_slot slots[];
};

#endif
