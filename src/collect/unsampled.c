#include "collect/unsampled.h"

static void write_unsampled(struct collector *collector, const void *bytes, size_t size)
{
    (void)size;
    int64_t weight = *(const int64_t *)bytes;
    uint32_t place = recording_place(collector->recording,
                                     &(struct code_place){.symbol = "[unsampled]", .library = ""});
    recording_add_sample(
        collector->recording,
        &(struct new_sample){.process = collector->process,
                             .tid = collector->pid,
                             .frame = recording_stack(collector->recording, &place, 1, false),
                             .time_ns = collector_unix_time(collector, collector->closed_at),
                             .count = (double)weight / (double)collector->interval,
                             .weight = (double)weight});
}

void unsampled_see(struct unsampled *unsampled, const struct perf_record *record)
{
    if (record->header->type == PERF_RECORD_SAMPLE)
        unsampled->periods++;
    if (record->header->type == PERF_RECORD_LOST)
        unsampled->periods +=
            ((const struct perf_lost_record *)(const void *)record->header)->count;
}

/*
 * Many kernels, 6.1 among them, fail to give a process's count as it exits. They do give the sum of
 * all, so the process gets as much of what the samples lack as it can have used.
 */
static uint64_t estimate(const struct unsampled *unsampled, struct ended_process process)
{
    uint64_t period = process.collector->interval;
    uint64_t known = unsampled->periods * period + unsampled->booked_ns;
    uint64_t lacking = unsampled->total_ns - MIN(unsampled->total_ns, known);
    uint64_t idle = process.lifetime_ns - MIN(process.lifetime_ns, process.sampled_ns);
    return MIN(lacking, MIN(idle, 2 * period));
}

/* Relatives may swap their half-done periods, hence one balance. */
static uint64_t settle(struct unsampled *unsampled, struct ended_process process)
{
    int64_t balance = unsampled->balance_ns + (int64_t)(process.counted_ns - process.sampled_ns);
    unsampled->balance_ns = MIN(balance, 0);
    return (uint64_t)MAX(balance, 0);
}

void unsampled_book(struct unsampled *unsampled, const struct perf_rings *rings, const int *events,
                    size_t event_count, struct ended_process process)
{
    if (!process.counted_ns && unsampled->total_read_at != rings->looked_at) {
        unsampled->total_read_at = rings->looked_at;
        unsampled->total_ns = perf_events_total(events, event_count).running_ns;
    }
    int64_t weight =
        (int64_t)(process.counted_ns ? settle(unsampled, process) : estimate(unsampled, process));
    if (!weight)
        return;
    unsampled->booked_ns += (uint64_t)weight;
    collector_post(process.collector, write_unsampled, &weight, sizeof weight);
    if (!unsampled->is_noted)
        collector_note(
            process.collector,
            "[unsampled] is CPU time that new processes used after their last sample%s%s; "
            "a higher -F leaves less",
            rings->includes_kernel ? "" : ", or in the kernel",
            process.counted_ns
                ? ""
                : "; this kernel gives only its sum, so each one's share is estimated");
    unsampled->is_noted = true;
}
