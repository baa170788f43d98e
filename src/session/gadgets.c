#include "session/gadgets.h"

enum { CHUNK = 16 * KIB, OVERLAP = 16, NEARBY = 2 * KIB, LARGEST_SEARCH = 256 * MIB };

static uint64_t search(const struct space *space, struct range code, const struct pattern *patterns)
{
    char bytes[CHUNK];
    uint64_t size = MIN(code.end - code.start, LARGEST_SEARCH);
    for (uint64_t done = 0; done < size; done += CHUNK - OVERLAP) {
        size_t got = space->read_some(space, code.start + done, bytes, MIN(CHUNK, size - done));
        for (const struct pattern *pattern = patterns; pattern->length; pattern++) {
            const char *found = memmem(bytes, got, pattern->bytes, pattern->length);
            if (found)
                return code.start + done + (uint64_t)(found - bytes);
        }
    }
    return 0;
}

/* `neighbour` names a function of libc that the instructions are usually in or beside. */
static uint64_t find(const struct target *target, const char *neighbour,
                     const struct pattern *patterns)
{
    const struct space *space = &target->process.space;
    const struct module *home = target->libc ? target->libc : target->modules.items;
    uint64_t near = target_libc_symbol(target, neighbour), found = 0;
    if (near)
        found = search(space, (struct range){near, near + NEARBY}, patterns);
    struct image vdso;
    if (!found && image_open(&vdso, space, target->process.auxiliary.vdso))
        found = search(space, vdso.code, patterns);
    if (!found && home)
        found = search(space, home->image.code, patterns);
    return found;
}

struct gadgets gadgets_find(const struct target *target)
{
    return (struct gadgets){.syscall = find(target, "getpid", arch_syscall_patterns),
                            .restorer = find(target, "sigaction", arch_restorer_patterns)};
}
