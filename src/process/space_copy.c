#include "process/space_copy.h"

enum { LARGEST_COPY = 512 * KIB };

static size_t read_some(const struct space *space, uint64_t address, void *buffer, size_t length)
{
    const struct space_copy *copy = (const struct space_copy *)space;
    if (!range_has(copy->range, address) || length > copy->range.end - address)
        return copy->source->read_some(copy->source, address, buffer, length);
    memcpy(buffer, copy->bytes + (address - copy->range.start), length);
    return length;
}

void space_copy_take(struct space_copy *copy, const struct space *source, struct range range)
{
    uint64_t size = range.end - range.start;
    unsigned char *bytes = size && size <= LARGEST_COPY ? malloc(size) : NULL;
    range.end = range.start + (bytes ? source->read_some(source, range.start, bytes, size) : 0);
    *copy = (struct space_copy){{read_some}, source, range, bytes};
}

void space_copy_free(struct space_copy *copy)
{
    free(copy->bytes);
    *copy = (struct space_copy){0};
}
