#include "target/trace/thunks.h"

#include "target/trace/callers.h"

enum { MOST_PROBES = 64, MOST_TAIL_CALLS = 16 };

struct trace_site trace_sites[TRACE_SITES];

/* A traced tail call returns through its caller's thunk. A loop of them must not use all up. */
static bool is_long_tail_chain(uintptr_t return_address)
{
    for (int length = 0; length < MOST_TAIL_CALLS; length++) {
        if (site_of(return_address) >= TRACE_SITES)
            return false;
        return_address = trace_sites[site_of(return_address)].return_address;
    }
    return true;
}

static bool may_have_thunk(uintptr_t return_address)
{
    return site_of(return_address) < TRACE_SITES ? !is_long_tail_chain(return_address)
                                                 : caller_allows_thunk(return_address);
}

/* An unwinder skips the thunks of tail calls, or it would meet the caller's CFA too early. */
static void *hand_out_thunk(size_t site)
{
    if (!trace_sites[site].next_frame) {
        size_t outermost = site;
        while (site_of(trace_sites[outermost].return_address) < TRACE_SITES)
            outermost = site_of(trace_sites[outermost].return_address);
        trace_sites[site - site % THUNKS_PER_PAGE].next_frame = (uintptr_t)trace_third_frame;
        trace_sites[site].next_frame =
            (uintptr_t)trace_thunks + outermost * THUNK_SIZE + THUNK_SECOND_FRAME;
    }
    return trace_thunks + site * THUNK_SIZE;
}

void *thunk_for(uintptr_t return_address)
{
    /* That also rules out a coroutine's 0, which is the mark of a free place. */
    if (UNLIKELY(!may_have_thunk(return_address)))
        return NULL;
    size_t site = spread_bits(return_address, TRACE_SITE_BITS);
    for (int probe = 0; probe < MOST_PROBES; probe++, site = (site + 1) % TRACE_SITES) {
        uintptr_t owner =
            atomic_load_explicit(&trace_sites[site].return_address, memory_order_relaxed);
        /* The first place in each page holds the constant of the unwind rule. */
        if (UNLIKELY(!owner) && site % THUNKS_PER_PAGE != 0 &&
            atomic_compare_exchange_strong(&trace_sites[site].return_address, &owner,
                                           return_address))
            owner = return_address;
        if (owner == return_address)
            return hand_out_thunk(site);
    }
    return NULL;
}
