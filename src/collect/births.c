#include "collect/births.h"

#include <sys/ioctl.h>

void births_watch(struct births *births, pid_t pid)
{
    struct perf_rings *rings = &births->rings;
    rings->follows = true;
    if (!rings->users && perf_rings_join(rings, NO_SAMPLES) != 0)
        return;
    size_t first = births->event_count;
    /* Without them, /proc still shows all but the briefest processes. */
    (void)perf_rings_open_events(rings, pid, NO_SAMPLES, &births->events, &births->event_count);
    for (size_t i = first; i < births->event_count; i++)
        ioctl(births->events[i], PERF_EVENT_IOC_ENABLE, 0);
}

struct reading {
    struct births *births;
    void (*born)(void *context, pid_t pid);
    void *context;
};

/* Returns whether it was listed. */
static bool unlist(struct births *births, uint32_t pid)
{
    struct entry *entry = pid ? table_find(&births->before_exec, pid) : NULL;
    if (entry)
        table_remove(&births->before_exec, entry);
    return entry;
}

static void take_record(void *context, const struct perf_record *record)
{
    const struct reading *reading = context;
    struct births *births = reading->births;
    const struct perf_task_record *task = (const void *)record->header;
    if (perf_record_is_birth(record)) {
        births->programs++;
        if (births->execed[task->pid % COUNT_OF(births->execed)] == task->pid)
            births->execed[task->pid % COUNT_OF(births->execed)] = 0;
        table_add(&births->before_exec, task->pid);
        reading->born(reading->context, (pid_t)task->pid);
    } else if (perf_record_is_exec(record)) {
        births->programs += !unlist(births, record->origin.pid);
        births->execed[record->origin.pid % COUNT_OF(births->execed)] = record->origin.pid;
        reading->born(reading->context, (pid_t)record->origin.pid);
    } else if (record->header->type == PERF_RECORD_EXIT && task->pid == task->tid) {
        unlist(births, task->pid);
    }
}

void births_read(struct births *births, void (*born)(void *context, pid_t pid), void *context)
{
    if (!births->event_count)
        return;
    perf_rings_look(&births->rings);
    perf_rings_read(&births->rings, take_record, &(struct reading){births, born, context});
}

void births_free(struct births *births)
{
    for (size_t i = 0; i < births->event_count; i++)
        close(births->events[i]);
    if (births->rings.users)
        perf_rings_leave(&births->rings);
    free(births->events);
    table_free(&births->before_exec);
}
