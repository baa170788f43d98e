#include "collect/wall/gauges.h"

#include <inttypes.h>
#include <sched.h>

struct reading {
    const char *name, *unit;
    uint64_t time;
    int64_t value;
};

static void write_reading(struct collector *collector, const void *bytes, size_t size)
{
    (void)size;
    const struct reading *reading = bytes;
    recording_add_reading(collector->recording, collector->process, reading->name, reading->unit,
                          collector_unix_time(collector, reading->time), reading->value);
}

static void post(struct collector *collector, const char *name, const char *unit, int64_t value)
{
    struct reading reading = {name, unit, now_ns(), value};
    collector_post(collector, write_reading, &reading, sizeof reading);
}

static int64_t number_after(const char *text, const char *key)
{
    const char *found = text ? strstr(text, key) : NULL;
    return found ? strtoll(found + strlen(key), NULL, 10) : 0;
}

/* Pages of files do not count: the kernel can drop them, and a tool's buffer is among them. */
bool gauges_read_memory(struct gauges *gauges, struct collector *collector, pid_t tid,
                        uint64_t interval)
{
    uint64_t now = now_ns();
    if (now < gauges->due_at)
        return false;
    gauges->due_at = now + interval;
    AUTO_FREE char *status = procfs_read(NULL, "/proc/%d/status", tid);
    int64_t bytes = (number_after(status, "\nRssAnon:") + number_after(status, "\nVmSwap:")) * 1024;
    if (!bytes)
        return false;
    post(collector, "anonymous memory", "bytes", bytes);
    if (gauges->count == WATCHED_READINGS)
        memmove(gauges->latest, gauges->latest + 1, --gauges->count * sizeof *gauges->latest);
    gauges->latest[gauges->count++] = (struct memory_reading){(double)now / SECOND, (double)bytes};
    if (gauges->has_grown || gauges->count < WATCHED_READINGS)
        return false;
    return gauges->has_grown = steady_growth(gauges->latest, gauges->count) > 0;
}

/* A quota may be set on any group above the process's own. */
static int64_t throttled_in(const char *hierarchy, char *group)
{
    int64_t most = 0;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        AUTO_FREE char *text = procfs_read(NULL, "/sys/fs/cgroup%s%s/cpu.stat", hierarchy, group);
        most = MAX(most, number_after(text, "\nthrottled_usec") * 1000 +
                             number_after(text, "\nthrottled_time"));
    }
    return most;
}

static int64_t throttled_ns(pid_t tid)
{
    AUTO_FREE char *groups = procfs_read(NULL, "/proc/%d/cgroup", tid);
    int64_t most = 0;
    for (char *rest = groups, *line; (line = strsep(&rest, "\n"));) {
        bool is_old = strstr(line, ":cpu:") || strstr(line, ":cpu,");
        char *group = strchr(line, '/');
        int64_t time = group && (is_old || starts_with(line, "0::"))
                           ? throttled_in(is_old ? "/cpu" : "", group)
                           : 0;
        most = MAX(most, time);
    }
    return most;
}

void gauges_read_processors(struct collector *collector, pid_t tid)
{
    cpu_set_t allowed;
    if (sched_getaffinity(tid, sizeof allowed, &allowed) != 0)
        return;
    post(collector, "allowed processors", "count", CPU_COUNT(&allowed));
    post(collector, "online processors", "count", sysconf(_SC_NPROCESSORS_ONLN));
    post(collector, "throttled", "nanoseconds", throttled_ns(tid));
}
