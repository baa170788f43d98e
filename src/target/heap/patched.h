/* Calls of an allocator that is linked into the program, which come through its patched entries. */
#ifndef PERCH_TARGET_HEAP_PATCHED_H
#define PERCH_TARGET_HEAP_PATCHED_H

#include "target/patch/areas.h"

#include <unwind.h>

#pragma GCC visibility push(hidden)

/* As heap_stubs.S lays it out. */
struct patched_call {
    uintptr_t arguments[6], others[3];
    uintptr_t result;
    union {
        const struct patch_slot *slot;
        const void *next; /* where the stub goes on */
    };
};

extern char heap_patch_entry[], heap_patch_return[];

void heap_patch_enter(struct patched_call *call);

/* The stub's personality routine, which an exception calls on its way through. */
_Unwind_Reason_Code heap_patch_unwound(int version, _Unwind_Action actions);

/* Returns whether the attacher is going to patch anything. */
bool heap_patches_open(struct stream_head *head);

#pragma GCC visibility pop

#endif
