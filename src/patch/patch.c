#include "patch/patch.h"

const char *refusal_text(enum refusal refusal)
{
    static const char *const texts[REFUSALS] = {
        [REFUSED_MACHINE] = "--patch works only on x86-64",
        [REFUSED_UNSAFE_NAME] = "cannot be wrapped safely",
        [REFUSED_RUNTIME] = "its runtime, such as Go's or a JIT compiler's, reads return addresses",
        [REFUSED_LOADER] = "part of the dynamic loader",
        [REFUSED_CHANGED] = "already changed, as by a debugger or another tool",
        [REFUSED_MAPPING] = "its code is shared with other processes, or kept writable",
        [REFUSED_TOO_SHORT] = "too short to hold a jump",
        [REFUSED_NO_TABLES] = "has no unwind table that would show how it is entered",
        [REFUSED_NOT_CALLED] = "entered by a jump, and not as a function",
        [REFUSED_UNMOVABLE] = "its first instructions cannot be moved",
        [REFUSED_UNDECODABLE] = "holds bytes that are no instructions",
        [REFUSED_BRANCH] = "a branch may lead into its first instructions",
        [REFUSED_RETURN_ADDRESS] = "uses its return address",
        [REFUSED_PAGE_END] = "starts at the end of a page, where a write could be torn",
        [REFUSED_NO_ROOM] = "past the limit of 65,536 patches, or of the free addresses near it",
        [REFUSED_OCCUPIED] = "a signal handler may return into its first instructions",
    };
    return texts[refusal];
}

struct patch *patch_before(struct patch *patches, size_t count, uint64_t address)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (patches[middle].start <= address)
            low = middle + 1;
        else
            count = middle;
    }
    return low ? &patches[low - 1] : NULL;
}
