/* An address space that parsers read from: a live process, a file, or a fuzzer's input. */
#ifndef PERCH_PROCESS_SPACE_H
#define PERCH_PROCESS_SPACE_H

#include "base/util.h"

struct space {
    /* Returns how many bytes it could read from `address` on. */
    size_t (*read_some)(const struct space *space, uint64_t address, void *buffer, size_t length);
};

static inline bool space_read(const struct space *space, uint64_t address, void *buffer,
                              size_t length)
{
    return space->read_some(space, address, buffer, length) == length;
}

/* Fails if the string is unreadable, or does not fit. */
static inline bool space_read_string(const struct space *space, uint64_t address, char *buffer,
                                     size_t size)
{
    if (memchr(buffer, '\0', space->read_some(space, address, buffer, size)))
        return true;
    buffer[0] = '\0';
    return false;
}

#endif
