/* Where traced calls came from. All but the last two run on the program's threads. */
#ifndef PERCH_TARGET_TRACE_STACKS_H
#define PERCH_TARGET_TRACE_STACKS_H

#include "target/hooks/library.h"
#include "target/trace/trace.h"

#pragma GCC visibility push(hidden)

/* Returns TRACE_SITE_CELLS if there is no room. */
uint32_t site_cell_add(_Atomic uint32_t *entry, uint32_t cell, uintptr_t return_address);

static inline uint32_t site_cell_find(uint32_t cell, uintptr_t return_address)
{
    enum { MOST_SITE_PROBES = 32 };
    _Atomic uint32_t *index = trace_view.stream->site_cell_index;
    size_t at = spread_bits(return_address + ((uint64_t)cell << 40), TRACE_SITE_INDEX_BITS);
    for (size_t probe = 0; probe < MOST_SITE_PROBES; probe++) {
        _Atomic uint32_t *entry = &index[(at + probe) % (1 << TRACE_SITE_INDEX_BITS)];
        uint32_t number = atomic_load_explicit(entry, memory_order_acquire) - 1;
        if (UNLIKELY(number >= trace_view.site_cell_limit ||
                     !trace_view.site_cells[number].return_address))
            return site_cell_add(entry, cell, return_address);
        const struct trace_site_cell *site = &trace_view.site_cells[number];
        if (site->return_address == return_address && site->cell == cell)
            return number;
    }
    return TRACE_SITE_CELLS;
}

/* Through the ring, so that the address is read against the modules of its time. */
void site_cell_announce(uint32_t number, unsigned announcement, uintptr_t address);

void keep_slow_call(struct trace_event call);

void stacks_open(void);

/* Calls from there are not those of the module that lay there before. */
void site_cells_forget(const struct library *library);

#pragma GCC visibility pop

#endif
