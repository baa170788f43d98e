/* One function that was chosen for patching. */
#ifndef PERCH_PATCH_PATCH_H
#define PERCH_PATCH_PATCH_H

#include "base/util.h"
#include "wire/patch.h"

/* Why a function is left alone. */
enum refusal {
    NOT_REFUSED,
    REFUSED_MACHINE,
    REFUSED_UNSAFE_NAME,
    REFUSED_RUNTIME,
    REFUSED_LOADER,
    REFUSED_CHANGED,
    REFUSED_MAPPING,
    REFUSED_TOO_SHORT,
    REFUSED_NO_TABLES,
    REFUSED_NOT_CALLED,
    REFUSED_UNMOVABLE,
    REFUSED_UNDECODABLE,
    REFUSED_BRANCH,
    REFUSED_RETURN_ADDRESS,
    REFUSED_PAGE_END,
    REFUSED_NO_ROOM,
    REFUSED_OCCUPIED,
    REFUSALS,
};

const char *refusal_text(enum refusal refusal);

enum { LONGEST_MOVED = PATCH_SIZE - 1 + 15 };

struct patch {
    char *name;
    size_t module;
    enum refusal refusal;
    uint32_t choice; /* what the chooser says of it */
    uint32_t number; /* for its slot */
    uint64_t start, size;

    /* The instructions that make way for the jump. */
    uint64_t site;
    uint8_t length;
    unsigned char original[LONGEST_MOVED];
    bool uses_red_zone;

    /* Once it has a slot: where in `moved` the instruction at each replaced byte went. */
    const struct patch_slot *slot;
    uint8_t moved_to[PATCH_SIZE];
    bool is_written;
};

/* Whether execution that goes on at this address would meet the middle of the jump. */
static inline bool patch_covers(const struct patch *patch, uint64_t address)
{
    return address > patch->site && address < patch->site + PATCH_SIZE;
}

/* Of patches in order of address, the last that starts at or before this one, or NULL. */
struct patch *patch_before(struct patch *patches, size_t count, uint64_t address);

#endif
