#include "collect/perf_source.h"

#include "collect/lineage.h"
#include "collect/unwinding.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <time.h>

static perch_error *explain(int number)
{
    if (number == EACCES || number == EPERM || number == ENOSYS)
        return error_new(
            PERCH_ERROR_PERMISSION,
            "perf_event_open is forbidden (%s), by kernel.perf_event_paranoid, a seccomp "
            "filter or the target's owner; use --engine timer",
            strerror(number));
    return error_system(number, "perf cannot sample the target (try --engine timer)");
}

static int open_events(struct perf_source *perf)
{
    return perf_rings_open_events(perf->rings, perf->collector->pid, perf->period_ns, &perf->events,
                                  &perf->event_count);
}

perch_error *perf_source_start(struct perf_source *perf)
{
    int failure = perf_rings_join(perf->rings, perf->period_ns);
    if (failure)
        return error_as_refusal(explain(failure));
    struct maps maps;
    failure = perf->collector->is_covered ? 0 : open_events(perf);
    perch_error *error = failure ? explain(failure) : maps_read(&maps, perf->collector->pid);
    if (error)
        perf_source_release(perf);
    else
        maps_free(&maps);
    return error_as_refusal(error);
}

static void switch_events(const struct perf_source *perf, unsigned long request)
{
    for (size_t i = 0; i < perf->event_count; i++)
        ioctl(perf->events[i], request, 0);
}

static void close_events(struct perf_source *perf)
{
    while (perf->event_count)
        close(perf->events[--perf->event_count]);
}

void perf_source_open(struct perf_source *perf)
{
    struct perf_rings *rings = perf->rings;
    bool covered = rings->lineage && lineage_join(rings->lineage, perf);
    /* A child born since the start has inherited them unannounced, and will get its own. */
    if (covered || rings->follows)
        close_events(perf);
    int failure = covered || perf->event_count ? 0 : open_events(perf);
    if (failure && failure != ESRCH && failure != ENOENT)
        collector_note(perf->collector, "perf could not sample it: %s", strerror(failure));
    table_add(&perf->rings->sources, (uint64_t)perf->collector->pid)->value = (uintptr_t)perf;
    /* A disabled event tells of no mapping. */
    perf->maps_are_stale = true;
    switch_events(perf, PERF_EVENT_IOC_ENABLE);
    if (rings->follows)
        lineage_keep_events(rings->lineage, perf);
}

void perf_source_close(struct perf_source *perf)
{
    const struct lineage *lineage = perf->rings->lineage;
    if (!lineage || lineage->is_closed || perf->collector->end != END_EXEC)
        switch_events(perf, PERF_EVENT_IOC_DISABLE);
}

void perf_source_release(struct perf_source *perf)
{
    close_events(perf);
    free(perf->events);
    table_free(&perf->throttled_since);
    perf_rings_leave(perf->rings);
}

/* ---- Counting what is missing ---- */

struct event_totals perf_events_total(const int *events, size_t count)
{
    struct event_totals sum = {0};
    for (size_t i = 0; i < count; i++) {
        struct event_totals one = {0};
        if (read(events[i], &one, sizeof one) > 0)
            sum = (struct event_totals){sum.running_ns + one.running_ns, sum.lost + one.lost};
    }
    return sum;
}

static struct event_totals read_totals(const struct perf_source *perf)
{
    return perf_events_total(perf->events, perf->event_count);
}

uint64_t perf_source_dropped(const struct perf_source *perf)
{
    return perf->lost + perf->unplaced + perf->throttled_ns / perf->period_ns;
}

/* A ring's count covers all its processes. A kernel since 6.0 also keeps one for each event. */
static void take_loss(struct perf_source *perf, const struct perf_lost_record *record,
                      uint64_t time)
{
    if (!perf->rings->counts_losses || !perf->event_count) {
        perf->lost += record->count;
    } else if (time - perf->losses_read_at > SECOND) {
        perf->losses_read_at = time;
        perf->lost = read_totals(perf).lost;
    }
}

struct throttle_record {
    struct perf_event_header header;
    uint64_t time, id, event;
};

/* The kernel stops an event until its next tick. A longer gap is a thread that was not running. */
static void take_throttle(struct perf_source *perf, const struct throttle_record *record)
{
    struct entry *since = table_add(&perf->throttled_since, record->event + 1);
    if (record->header.type == PERF_RECORD_THROTTLE) {
        since->value = record->time;
        return;
    }
    struct timespec tick;
    if (since->value && clock_getres(CLOCK_MONOTONIC_COARSE, &tick) == 0)
        perf->throttled_ns += MIN(record->time - since->value, (uint64_t)tick.tv_nsec);
    table_remove(&perf->throttled_since, since);
}

static bool any_ring_owes_count(const struct perf_rings *rings)
{
    for (size_t i = 0; i < rings->count; i++)
        if (rings->items[i].owes_count)
            return true;
    return false;
}

void perf_source_withdraw(struct perf_source *perf)
{
    struct perf_rings *rings = perf->rings;
    struct entry *entry = table_find(&rings->sources, (uint64_t)perf->collector->pid);
    if (entry && entry->value == (uintptr_t)perf)
        table_remove(&rings->sources, entry);
}

void perf_source_finish(struct perf_source *perf)
{
    struct perf_rings *rings = perf->rings;
    if (rings->lineage && !rings->lineage->is_closed && perf->collector->end == END_EXIT)
        lineage_see_exit(rings->lineage, perf->collector);
    perf_source_withdraw(perf);
    if (rings->counts_losses && perf->event_count) {
        perf->lost = read_totals(perf).lost;
    } else if (perf->event_count && any_ring_owes_count(rings)) {
        uint64_t due = read_totals(perf).running_ns / perf->period_ns;
        uint64_t known = perf->received + perf_source_dropped(perf);
        perf->lost += due - MIN(due, known);
        collector_note(perf->collector, "the number of dropped samples is estimated from CPU time");
    }
    if (perf->throttled_ns >= perf->period_ns)
        collector_note(perf->collector,
                       "the kernel throttled about %" PRIu64 " of the dropped samples "
                       "(kernel.perf_event_max_sample_rate); lower -F",
                       perf->throttled_ns / perf->period_ns);
    if (!rings->includes_kernel)
        collector_note(perf->collector,
                       "time in the kernel is not counted; that takes root, or --engine timer");
    if (rings->lineage && perf->collector->end == END_EXEC)
        lineage_keep_events(rings->lineage, perf);
}

/* ---- Records ---- */

struct sample_record {
    struct perf_event_header header;
    struct perf_origin origin;
    uint64_t abi;
    uint64_t registers[MACHINE_REGISTERS];
    uint64_t size;
    uint64_t stack[]; /* and after `size` bytes, how many of them are real */
};

static void take_sample(struct perf_source *perf, const struct sample_record *record)
{
    struct raw_sample sample = {
        .time = record->origin.time,
        .tid = collector_thread(perf->collector, (pid_t)record->origin.tid, false),
        .count = 1,
        .weight = (double)perf->period_ns};
    /* A thread that is exiting has no registers left, but its time still counts. */
    if (record->header.size >= sizeof *record && record->abi == PERF_SAMPLE_REGS_ABI_64) {
        sample.snapshot.stack = (const unsigned char *)record->stack;
        sample.snapshot.stack_size = record->size ? record->stack[record->size / 8] : 0;
        sample.snapshot.stack_wanted = record->size;
        for (unsigned i = 0; i < MACHINE_REGISTERS; i++)
            sample.snapshot.registers[machine_perf_register(i)] = record->registers[i];
    }
    perf->received++;
    perf->handle(perf->context, &sample);
}

static struct mapping mapping_of(const struct perf_mapping_record *record)
{
    return (struct mapping){.range = {record->start, record->start + record->length},
                            .offset = record->offset,
                            .inode = record->inode,
                            .executable = true,
                            .path = record->path};
}

struct perf_source *perf_source_of(const struct perf_rings *rings, uint32_t pid)
{
    const struct entry *entry = pid ? table_find(&rings->sources, pid) : NULL;
    return entry ? (struct perf_source *)entry->value : NULL;
}

/* Before Linux 5.13, a target's children inherit its events. Their records belong to nobody. */
static void take_record(void *context, const struct perf_record *record)
{
    struct perf_rings *rings = context;
    if (rings->lineage && lineage_see(rings->lineage, record))
        return;
    struct perf_source *perf = perf_source_of(rings, record->origin.pid);
    const void *body = record->header;
    uint32_t type = record->header->type;
    if (!perf)
        return;
    if (type == PERF_RECORD_SAMPLE && record->after_gap) {
        perf->unplaced++;
    } else if (type == PERF_RECORD_SAMPLE) {
        take_sample(perf, body);
    } else if (type == PERF_RECORD_MMAP2) {
        struct mapping mapping = mapping_of(body);
        address_space_map(perf->collector->space, &mapping);
    } else if (perf_record_is_exec(record)) {
        perf->collector->end = END_EXEC;
        perf_source_withdraw(perf);
    } else if (type == PERF_RECORD_COMM) {
        const struct perf_name_record *name = body;
        collector_name_thread(perf->collector, (pid_t)name->tid, name->name);
    } else if (type == PERF_RECORD_LOST) {
        take_loss(perf, body, record->origin.time);
    } else if (type == PERF_RECORD_THROTTLE || type == PERF_RECORD_UNTHROTTLE) {
        take_throttle(perf, body);
    }
}

/* Maps that were just read are ahead of the records, so what lay there earlier is not known. */
static void forget_later_mapping(void *rings, const struct perf_record *record)
{
    struct perf_source *perf = perf_source_of(rings, record->origin.pid);
    if (!perf || !perf->maps_are_stale || record->header->type != PERF_RECORD_MMAP2)
        return;
    struct mapping mapping = mapping_of((const void *)record->header);
    address_space_take_back(perf->collector->space, &mapping);
}

struct perf_source *perf_source_next(const struct perf_rings *rings, size_t *cursor)
{
    while (*cursor < rings->sources.capacity) {
        const struct entry *entry = &rings->sources.entries[(*cursor)++];
        if (entry->key)
            return (struct perf_source *)entry->value;
    }
    return NULL;
}

void perf_sources_read(struct perf_rings *rings)
{
    struct perf_source *perf;
    bool any_stale = false;
    for (size_t cursor = 0; (perf = perf_source_next(rings, &cursor));) {
        perf->maps_are_stale = perf->maps_are_stale && address_space_read(perf->collector->space);
        any_stale |= perf->maps_are_stale;
    }
    perf_rings_look(rings);
    if (any_stale)
        perf_rings_preview(rings, forget_later_mapping, rings);
    for (size_t cursor = 0; (perf = perf_source_next(rings, &cursor));)
        address_space_poll_jit(perf->collector->space, rings->looked_at);
    bool gap = perf_rings_read(rings, take_record, rings);
    for (size_t cursor = 0; (perf = perf_source_next(rings, &cursor));)
        perf->maps_are_stale = gap;
}

uint64_t perf_sources_read_if_due(struct perf_rings *rings, uint64_t period_ns)
{
    uint64_t ring_time = rings->size / PERF_STACK_BYTES * period_ns;
    uint64_t interval = MIN(DRAIN_INTERVAL, MAX(ring_time / 4, MILLISECOND / 2));
    /* Another process's take may just have done it. */
    if (now_ns() - rings->looked_at > interval / 2)
        perf_sources_read(rings);
    return interval;
}

uint64_t perf_source_take(struct perf_source *perf)
{
    if (perf->rings->looked_at < perf->collector->closed_at)
        perf_sources_read(perf->rings);
    return perf_sources_read_if_due(perf->rings, perf->period_ns);
}
