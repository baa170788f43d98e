#include "collect/unsampled.h"

#include "collect/family.h"
#include "collect/unwinding.h"
#include "process/tree.h"

#include <inttypes.h>
#include <math.h>
#include <time.h>

#define ACCOUNT_ERROR (20 * MILLISECOND) /* /proc counts in ticks */

static uint64_t recorded_ns(const struct unsampled *unsampled, const struct collector *collector)
{
    uint64_t counted = (uint64_t)fmin(collector_counted_weight(collector), 0x1p62);
    return counted + unsampled->dropped * collector->interval;
}

void unsampled_see(struct unsampled *unsampled, const struct perf_record *record)
{
    if (record->header->type == PERF_RECORD_SAMPLE && record->after_gap)
        unsampled->dropped++;
    if (record->header->type == PERF_RECORD_LOST)
        unsampled->dropped +=
            ((const struct perf_lost_record *)(const void *)record->header)->count;
}

/* How far the samples of all processes fall short of the events' own count. */
static uint64_t lacking_ns(const struct unsampled *unsampled, const struct collector *collector)
{
    return unsampled->total_ns - MIN(unsampled->total_ns, recorded_ns(unsampled, collector));
}

int64_t unsampled_promised(struct ended_process process)
{
    int64_t rest = (int64_t)(process.counted_ns - process.sampled_ns);
    int64_t most = 2 * (int64_t)process.collector->interval;
    return process.counted_ns ? MAX(MIN(rest, most), -most) : 0;
}

/*
 * Many kernels, 6.1 among them, fail to give a process's count as it exits, and 7.3 does so at
 * times. They do give the sum of all, so the process gets as much of what the samples lack as it
 * can have used, and as its relatives will not claim.
 */
static uint64_t estimate(const struct unsampled *unsampled, struct ended_process process)
{
    uint64_t idle = process.lifetime_ns - MIN(process.lifetime_ns, process.sampled_ns);
    uint64_t lacking = lacking_ns(unsampled, process.collector);
    uint64_t unclaimed = lacking - MIN(lacking, (uint64_t)MAX(unsampled->promised_ns, 0));
    return MIN(unclaimed, MIN(idle, 2 * process.collector->interval));
}

/* Now and then a process ends with a relative's whole count, which the samples have already. */
static bool is_doubtful(const struct unsampled *unsampled, struct ended_process process)
{
    return unsampled->balance_ns > 2 * (int64_t)process.collector->interval;
}

static uint64_t settle(struct unsampled *unsampled, struct ended_process process)
{
    /* What is booked cannot be taken back, so relatives whose samples exceed their counts go first.
     */
    uint64_t weight = (uint64_t)MAX(unsampled->balance_ns + MIN(unsampled->promised_ns, 0), 0);
    if (is_doubtful(unsampled, process))
        weight = MIN(weight, lacking_ns(unsampled, process.collector));
    unsampled->balance_ns -= (int64_t)weight;
    return weight;
}

void unsampled_book(struct unsampled *unsampled, const struct perf_rings *rings, const int *events,
                    size_t event_count, struct ended_process process)
{
    /* Relatives may swap their half-done periods, hence one balance. */
    if (process.counted_ns)
        unsampled->balance_ns += (int64_t)(process.counted_ns - process.sampled_ns);
    if ((!process.counted_ns || is_doubtful(unsampled, process)) &&
        unsampled->total_read_at != rings->looked_at) {
        unsampled->total_read_at = rings->looked_at;
        unsampled->total_ns = perf_events_total(events, event_count).running_ns;
    }
    uint64_t weight =
        process.counted_ns ? settle(unsampled, process) : estimate(unsampled, process);
    if (!weight)
        return;
    collector_count_unsampled(process.collector, process.collector->pid, weight);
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

/* ---- What even perf's count leaves out ---- */

struct account {
    uint64_t own_ns, children_ns; /* of those that it has reaped */
};

/* /proc would round it down, and what many children lack so would show in their parent's sum. */
static uint64_t own_time_ns(pid_t pid)
{
    clockid_t clock;
    struct timespec time;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
        return 0;
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static struct account account_of(pid_t pid)
{
    char line[1024];
    uint64_t ticks[2], tick = SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    const char *rest =
        procfs_read_line(line, sizeof line, "/proc/%d/stat", pid) ? strrchr(line, ')') : NULL;
    if (!rest ||
        sscanf(rest, ") %*c %*d %*d %*d %*d %*d %*u %*u %*u %*u %*u %*u %*u %" SCNu64 " %" SCNu64,
               &ticks[0], &ticks[1]) != 2)
        return (struct account){0};
    return (struct account){own_time_ns(pid), (ticks[0] + ticks[1]) * tick};
}

/* A descendant that is no target, such as a zombie, will also bring its whole life to a parent. */
static uint64_t earlier_time_of_others(const struct family *family)
{
    struct pid_list tree = {0};
    const struct relative *relative;
    for (size_t cursor = 0; (relative = family_next(family, &cursor));)
        if (relative->standing == RELATIVE_SERVED)
            *MUST_APPEND(tree.ids, tree.count) = relative->pid;
    size_t targets = tree.count;
    error_discard(tree_add_descendants(&tree));
    uint64_t sum = 0;
    for (size_t i = targets; i < tree.count; i++) {
        struct account account = account_of(tree.ids[i]);
        sum += account.own_ns + account.children_ns;
    }
    pid_list_free(&tree);
    return sum;
}

void unsampled_open_account(struct unsampled *unsampled, struct perf_source *perf)
{
    if (!unsampled->has_accounts && perf->rings->includes_kernel)
        unsampled->earlier_ns = earlier_time_of_others(perf->collector->setup->family);
    unsampled->has_accounts = true;
    struct account account = account_of(perf->collector->pid);
    unsampled->earlier_ns += account.own_ns + account.children_ns;
    perf->earlier_children_ns = account.children_ns;
}

struct family_account {
    uint64_t used_ns;
    struct collector *parent; /* the one whose children have used most in this run */
    uint64_t children_ns;
};

static struct family_account read_accounts(const struct perf_rings *rings)
{
    struct family_account family = {0};
    const struct perf_source *perf;
    for (size_t cursor = 0; (perf = perf_source_next(rings, &cursor));) {
        struct account account = account_of(perf->collector->pid);
        family.used_ns += account.own_ns + account.children_ns;
        if (perf->collector->opened_at &&
            account.children_ns > perf->earlier_children_ns + family.children_ns) {
            family.children_ns = account.children_ns - perf->earlier_children_ns;
            family.parent = perf->collector;
        }
    }
    return family;
}

int64_t unsampled_so_far(struct ended_process process)
{
    uint64_t known = MAX(own_time_ns(process.collector->pid), process.counted_ns);
    return known ? (int64_t)(known - process.sampled_ns) : 0;
}

/*
 * A parent's account has all that its children used, up to their very end. A process that nobody
 * here has reaped only makes the difference smaller.
 */
void unsampled_book_rest(struct unsampled *unsampled, const struct perf_rings *rings,
                         int64_t pending_ns)
{
    struct family_account family =
        rings->includes_kernel ? read_accounts(rings) : (struct family_account){0};
    struct collector *parent = family.parent;
    if (!parent)
        return;
    /* A child that is reaped during one reading can count twice in it. */
    uint64_t again = read_accounts(rings).used_ns, used = MIN(family.used_ns, again);
    uint64_t known = unsampled->earlier_ns + recorded_ns(unsampled, parent) +
                     (uint64_t)MAX(pending_ns + MIN(unsampled->balance_ns, 0), 0);
    if (used < known + ACCOUNT_ERROR)
        return;
    collector_count_unsampled(parent, parent->pid, MIN(used - known, family.children_ns));
    collector_note(parent, "[unsampled] in a parent is time that perf did not see, mostly of forks "
                           "and of its children's exits");
}
