#include "target/trace/stacks.h"

#include "target/common/marks.h"
#include "target/common/sampling.h"
#include "target/hooks/loader_calls.h"

uint32_t site_cell_add(_Atomic uint32_t *entry, uint32_t cell, uintptr_t return_address)
{
    struct trace_stream *stream = trace_view.stream;
    if (stream->site_cell_count >= trace_view.site_cell_limit)
        return TRACE_SITE_CELLS;
    uint32_t number = atomic_fetch_add(&stream->site_cell_count, 1);
    if (number >= trace_view.site_cell_limit)
        return TRACE_SITE_CELLS;
    trace_view.site_cells[number].return_address = return_address;
    trace_view.site_cells[number].cell = cell;
    /* If two threads race for the entry, the loser adds another cell later. Cells add up. */
    *entry = number + 1;
    return number;
}

void site_cell_announce(uint32_t number, unsigned announcement, uintptr_t address)
{
    struct sample *sample = (struct sample *)sampling_try_reserve(RECORD_SAMPLE, sizeof *sample);
    if (!sample)
        return;
    sample->record.address = announcement;
    sample->record.amount = number;
    sample->opens = loader_opens;
    sample->registers[MACHINE_PC] = address;
    sampling_commit(&sample->record, sizeof *sample);
    trace_view.site_cells[number].announced = 1;
}

void keep_slow_call(struct trace_event call)
{
    uint64_t registers[MACHINE_REGISTERS] = {0};
    machine_capture(registers);
    sampling_add(registers, call.start, call.second_word);
}

void stacks_open(void)
{
    sampling_opens = &loader_opens;
    sampling_open(&trace_view.stream->ring, trace_view.stream, trace_view.ring_at);
    marks_open();
}

void site_cells_forget(const struct library *library)
{
    uint32_t count = trace_view.stream->site_cell_count;
    for (uint32_t i = 0; i < count && i < trace_view.site_cell_limit; i++) {
        struct trace_site_cell *site = &trace_view.site_cells[i];
        if (site->return_address >= library->start && site->return_address < library->end)
            site->return_address = 0;
    }
}
