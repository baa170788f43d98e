#include "collect/wall/idlers.h"

#include "base/wait.h"

#include <math.h>

enum { LOOKS_PER_SECOND = 25000, READS_PER_SECOND = 8000 };

/* A turn can add nothing to the sum for a while: on a tickless core, or if the host stole it. */
#define LONGEST_TRUST (250 * MILLISECOND)

void idlers_init(struct idlers *idlers, pid_t pid)
{
    *idlers = (struct idlers){0};
    idlers->has_clock = clock_getcpuclockid(pid, &idlers->clock) == 0;
}

void idlers_listen(struct idlers *idlers, uint64_t explained_ns)
{
    uint64_t total_ns = explained_ns && idlers->has_clock ? clock_ns(idlers->clock) : 0;
    uint64_t unexplained = total_ns - explained_ns;
    bool has_stirred = !total_ns || unexplained != idlers->unexplained_ns;
    idlers->unexplained_ns = unexplained;
    idlers->stirred_share += (has_stirred - idlers->stirred_share) / 16;
    if (has_stirred)
        idlers->stirred_at = now_ns();
}

bool idlers_vouch_for(const struct idlers *idlers, uint64_t read_at)
{
    return read_at > idlers->stirred_at && now_ns() - read_at < LONGEST_TRUST;
}

uint64_t idlers_stride(const struct idlers *idlers, uint64_t wanted)
{
    double reads = (double)wanted * idlers->stirred_share;
    return (uint64_t)ceil(
        fmax(1, fmax((double)wanted / LOOKS_PER_SECOND, reads / READS_PER_SECOND)));
}
