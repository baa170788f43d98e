#include "target/trace/loader_jumps.h"

#include "target/trace/trace.h"

/* The functions that were in flight at any detach. Past that many, any module may have one. */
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

void loader_jumps_note_calls_in_flight(void)
{
    uint32_t count = trace_view.stream->thread_count;
    for (uint32_t i = 0; i < count && i < trace_view.thread_limit; i++) {
        const struct trace_thread *thread = &trace_view.threads[i];
        for (uint32_t depth = 0; depth < thread->depth && depth < TRACE_DEPTH; depth++) {
            uint32_t cell = thread->frames[depth].cell % trace_view.cell_limit;
            uintptr_t function =
                (uintptr_t)trace_targets[(trace_view.cells[cell].function - 1) % TRACE_FUNCTIONS];
            if (!loader_jumps_may_come_from(function, function + 1))
                functions[function_count++] = function;
        }
    }
}
