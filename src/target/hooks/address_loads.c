#include "target/hooks/address_loads.h"

#include "machine_imports.h"

static size_t index_of(const struct address_loads *loads, uintptr_t address)
{
    return (address - loads->low) / sizeof(void *);
}

static void scan_segment(struct address_loads *loads, uintptr_t bias, const ElfW(Phdr) * segment)
{
    if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
        return;
    /* Code that cannot be read may load any slot. */
    if (!(segment->p_flags & PF_R)) {
        memset(loads->loaded, 1, index_of(loads, loads->high) + 1);
        return;
    }
    struct machine_scanner scanner = {0};
    uintptr_t at = bias + segment->p_vaddr, end = at + segment->p_filesz;
    for (const size_t stride = MACHINE_CODE_STRIDE * MACHINE_CODE_STEP; at < end; at += stride) {
        if (at + stride + MACHINE_CODE_WINDOW <= end &&
            !machine_may_load_address((const unsigned char *)at, loads->low, loads->high))
            continue;
        for (uintptr_t step = at; step < at + stride && step + MACHINE_CODE_WINDOW <= end;
             step += MACHINE_CODE_STEP) {
            uintptr_t read = machine_address_load(&scanner, (const unsigned char *)step);
            if (read >= loads->low && read <= loads->high && read % sizeof(void *) == 0)
                loads->loaded[index_of(loads, read)] = 1;
        }
    }
}

static bool scan(struct address_loads *loads, const struct library *library)
{
    struct slot slot;
    loads->low = UINTPTR_MAX;
    for (struct slot_cursor cursor = slots_of(library); slots_next(&cursor, &slot);) {
        uintptr_t address = (uintptr_t)slot.address;
        loads->low = address < loads->low ? address : loads->low;
        loads->high = address > loads->high ? address : loads->high;
    }
    if (loads->low > loads->high ||
        !(loads->loaded = system_map(NULL, index_of(loads, loads->high) + 1)))
        return false;
    for (size_t i = 0; i < library->segment_count; i++)
        scan_segment(loads, library->bias, &library->segments[i]);
    return true;
}

bool address_loads_has(struct address_loads *loads, const struct library *library,
                       const struct slot *slot)
{
    return (!loads->loaded && !scan(loads, library)) ||
           loads->loaded[index_of(loads, (uintptr_t)slot->address)];
}

void address_loads_free(struct address_loads *loads)
{
    system_unmap(loads->loaded, index_of(loads, loads->high) + 1);
}
