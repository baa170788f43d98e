#include "collect/heap_resident.h"

void resident_growth_update(struct resident_growth *growth, pid_t pid)
{
    static const char *const labels[] = {"\nRssAnon:", "\nRssShmem:", "\nVmSwap:"};
    AUTO_FREE char *status = procfs_read(NULL, "/proc/%d/status", procfs_live_thread(pid));
    int64_t bytes = 0;
    for (size_t i = 0; status && i < COUNT_OF(labels); i++) {
        const char *line = strstr(status, labels[i]);
        bytes += line ? strtoll(line + strlen(labels[i]), NULL, 10) * (int64_t)KIB : 0;
    }
    if (!bytes)
        return;
    growth->latest = bytes;
    growth->first = growth->first ? growth->first : bytes;
}

void resident_growth_note(const struct resident_growth *growth, struct collector *collector,
                          double live_bytes)
{
    double grown = (double)(growth->latest - growth->first) / MIB, rest = grown - live_bytes / MIB;
    if (grown < 1)
        return;
    if (rest < 0.05)
        collector_note(collector, "resident memory grew by %.1f MiB, and none is left unexplained",
                       grown);
    else
        collector_note(collector,
                       "resident memory grew by %.1f MiB, of which %.1f MiB is left unexplained%s",
                       grown, rest,
                       rest < grown / 4 ? ""
                                        : "; that can be older blocks that are used only now, "
                                          "fragmentation, stacks, or a runtime's own pool");
}
