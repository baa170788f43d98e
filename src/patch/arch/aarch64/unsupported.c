/*
 * A traced call on aarch64 passes through x16 and x17, in which a caller in the same module may
 * keep values, and a branch that needs no register reaches only 128 MiB. So nothing is patched.
 */
#include "patch/arch/arch.h"

const bool machine_can_patch = false;

enum refusal machine_examine(const struct module_code *code, struct patch *patch)
{
    (void)code, (void)patch;
    return REFUSED_MACHINE;
}

void machine_check_ways_in(const struct module_code *code, struct patch *patches, size_t count)
{
    (void)code, (void)patches, (void)count;
}

bool machine_fill_slot(struct patch_slot *slot, uint64_t at, uint64_t hook_at, struct patch *patch)
{
    (void)slot, (void)at, (void)hook_at, (void)patch;
    return false;
}
