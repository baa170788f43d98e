#include "target/heap/mappings.h"

#include "target/common/sampling.h"
#include "wire/heap.h"
#include "wire/mapping.h"

#include <sys/mman.h>

static void *call(allocator_function *function, const uintptr_t a[6])
{
    return function(a[0], a[1], a[2], a[3], a[4], a[5]);
}

static void note(enum mapping_action action, uintptr_t address, size_t length)
{
    struct stream_use use = stream_begin_use();
    struct heap_stream *stream = use.stream;
    if (!stream)
        return;
    uint64_t amount = mapping_amount(action, length);
    if (action <= MAPPING_MOVED) {
        uint64_t registers[MACHINE_REGISTERS] = {0};
        machine_capture(registers);
        sampling_add(registers, address, amount);
    } else {
        struct record *record = sampling_reserve(RECORD_FREE, sizeof *record);
        if (record) {
            record->address = address;
            record->amount = amount;
            sampling_commit(record, sizeof *record);
        } else {
            stream->dropped_unmaps++;
        }
    }
    stream_end_use(use);
}

void *mappings_map(allocator_function *mmap, const uintptr_t arguments[6])
{
    void *result = call(mmap, arguments);
    int protection = (int)arguments[2], flags = (int)arguments[3];
    bool usable = protection & PROT_WRITE && !(flags & MAP_NORESERVE);
    if (result != MAP_FAILED && flags & MAP_ANONYMOUS)
        note(usable ? MAPPING_USABLE : MAPPING_RESERVED, (uintptr_t)result, arguments[1]);
    else if (result != MAP_FAILED && flags & MAP_FIXED)
        note(MAPPING_GONE, (uintptr_t)result, arguments[1]);
    return result;
}

void *mappings_unmap(allocator_function *munmap, const uintptr_t arguments[6])
{
    note(MAPPING_MOVING, arguments[0], arguments[1]);
    void *status = call(munmap, arguments);
    if ((int)(uintptr_t)status != 0)
        note(MAPPING_STAYED, arguments[0], arguments[1]);
    return status;
}

void *mappings_remap(allocator_function *mremap, const uintptr_t arguments[6])
{
    /* A length of 0 asks for a second view of the same memory. */
    if (!arguments[1])
        return call(mremap, arguments);
    note(MAPPING_MOVING, arguments[0], arguments[1]);
    void *result = call(mremap, arguments);
    if (result == MAP_FAILED)
        note(MAPPING_STAYED, arguments[0], arguments[1]);
    else
        note(MAPPING_MOVED, (uintptr_t)result, arguments[2]);
    return result;
}

void *mappings_protect(allocator_function *mprotect, const uintptr_t arguments[6])
{
    void *status = call(mprotect, arguments);
    int protection = (int)arguments[2];
    if ((int)(uintptr_t)status == 0 && (protection & PROT_WRITE || protection == PROT_NONE))
        note(protection ? MAPPING_COMMITTED : MAPPING_DECOMMITTED, arguments[0], arguments[1]);
    return status;
}
