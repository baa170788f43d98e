/* From the tool's ticks to nanoseconds. */
#include "collect/trace/tracer.h"

struct instant read_both_clocks(void)
{
    struct instant best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int attempt = 0; attempt < 5; attempt++) {
        uint64_t before = machine_ticks(), ns = now_ns(), width = machine_ticks() - before;
        if (width < narrowest)
            best = (struct instant){before + width / 2, ns};
        narrowest = MIN(narrowest, width);
    }
    return best;
}

double measure_ns_per_tick(const struct trace_collector *trace)
{
    struct instant now = read_both_clocks();
    return (double)(now.ns - trace->origin.ns) / (double)(now.ticks - trace->origin.ticks + 1);
}

int64_t ticks_to_ns(const struct trace_collector *trace, uint64_t ticks)
{
    return (int64_t)MIN((double)ticks * trace->ns_per_tick + 0.5, 0x1p61);
}

int64_t ticks_to_unix_time(const struct trace_collector *trace, uint64_t ticks)
{
    uint64_t since = ticks > trace->origin.ticks ? ticks - trace->origin.ticks : 0;
    return collector_unix_time(&trace->base,
                               trace->origin.ns + (uint64_t)ticks_to_ns(trace, since));
}
