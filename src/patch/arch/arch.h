/* All that patching must know about a processor. */
#ifndef PERCH_PATCH_ARCH_H
#define PERCH_PATCH_ARCH_H

#include "patch/module_code.h"
#include "patch/patch.h"

extern const bool machine_can_patch;

/* How far a patch's jump reaches. */
#define PATCH_REACH (UINT64_C(2047) << 20)

/* These two take the file's addresses. The first finds the site, and judges the function itself. */
enum refusal machine_examine(const struct module_code *code, struct patch *patch);

/* Refuses those of the patches, in order of address, that the rest of the module leads into. */
void machine_check_ways_in(const struct module_code *code, struct patch *patches, size_t count);

/* Fills in a zeroed slot for the address `at`. False if something is out of reach from there. */
bool machine_fill_slot(struct patch_slot *slot, uint64_t at, uint64_t hook_at, struct patch *patch);

#endif
