#include "target/trace/loader_jumps.h"

#include "target/trace/trace.h"

/* The functions that may have been in flight at any detach. Past that many, any module may have
 * one. */
static uintptr_t functions[256];
static size_t function_count;

void loader_jumps_restore_caller(const struct loader_call *call)
{
    *call->return_address = trace_abandon(call->place, *call->return_address);
}

bool loader_jumps_may_come_from(uintptr_t start, uintptr_t end)
{
    for (size_t i = 0; i < function_count; i++)
        if (functions[i] >= start && functions[i] < end)
            return true;
    return function_count == COUNT_OF(functions);
}

void loader_jumps_expect_anywhere(void)
{
    function_count = COUNT_OF(functions);
}

static bool have_all_returned(const struct trace_cell *cell)
{
    uint64_t returns = 0;
    for (size_t i = 0; i < TRACE_BUCKETS; i++)
        returns += cell->buckets[i];
    return returns == cell->calls;
}

/* The threads' frames would not do: those of suspended coroutines get dropped. */
void loader_jumps_note_calls_in_flight(void)
{
    uint32_t count = trace_view.stream->cell_count;
    for (uint32_t i = 0; i < count && i < trace_view.cell_limit; i++) {
        const struct trace_cell *cell = &trace_view.cells[i];
        uintptr_t function = (uintptr_t)trace_targets[(cell->function - 1) % TRACE_FUNCTIONS];
        if (!have_all_returned(cell) && !loader_jumps_may_come_from(function, function + 1))
            functions[function_count++] = function;
    }
}
