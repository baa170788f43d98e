/* Memory that grows steadily, and what allocates the part that stays. */
#include "diagnose/growth.h"
#include "diagnose/rules.h"

#include <inttypes.h>

/* A garbage collector lets a heap fill up before it first looks at it: that of Go, to this size. */
enum { LEAST_WITH_COLLECTOR = 4 * MIB };

struct grower {
    const struct process_row *process;
    double rate;
    bool has_collector;
};

static bool has_collector(const struct profile *profile, const struct process_row *process)
{
    size_t count;
    const struct profile_row *rows = profile_rows_of(profile, process->id, &count);
    for (size_t i = 0; i < count; i++) {
        for (size_t frame = rows[i].frame; frame; frame = profile->frames[frame].parent) {
            const struct profile_function *function =
                &profile->functions[profile->frames[frame].function];
            if (starts_with(function->name, "runtime.") || starts_with(function->name, "node::") ||
                starts_with(function->library, "libjvm"))
                return true;
        }
    }
    return false;
}

static struct grower *find_growers(const struct evidence *evidence, size_t *count)
{
    struct grower *growers = NULL;
    sqlite3_stmt *row = db_query(evidence->recording,
                                 "SELECT process, time_ns, value FROM readings "
                                 "WHERE name = 'anonymous memory' ORDER BY process, time_ns",
                                 "");
    for (bool more = db_next(evidence->recording, row); more;) {
        AUTO_FREE struct memory_reading *readings = NULL;
        size_t length = 0;
        int64_t id = db_int(row, 0);
        for (; more && db_int(row, 0) == id; more = db_next(evidence->recording, row))
            *MUST_APPEND(readings, length) =
                (struct memory_reading){(double)db_int(row, 1) / 1e9, (double)db_int(row, 2)};
        const struct process_row *process = processes_find(evidence->processes, id);
        double rate = steady_growth(readings, length), seconds = (double)process->duration_ns / 1e9;
        /* A short-lived process grows as it starts, and takes it all away as it ends. */
        if (rate <= 0 || seconds < 0.75 * evidence->window)
            continue;
        struct grower grower = {process, rate, has_collector(&evidence->profile, process)};
        if (!grower.has_collector || rate * seconds >= LEAST_WITH_COLLECTOR)
            *MUST_APPEND(growers, *count) = grower;
    }
    return growers;
}

static void describe_growers(struct finding *finding, const struct evidence *evidence,
                             const struct grower *growers, size_t count)
{
    double rate = 0;
    for (size_t i = 0; i < count; i++) {
        finding_involve(finding, growers[i].process);
        rate += growers[i].rate / (double)count / (double)MIB;
    }
    say_more(&finding->summary, "Memory grows by %.*f MiB a second in ", rate < 10, rate);
    if (count > 1 && finding->rank_count == count && count == evidence->rank_count)
        say_more(&finding->summary, "all ranks");
    else if (count > 1)
        say_more(&finding->summary, "each of %zu processes", count);
    else
        say_more(&finding->summary, "%s", word_process(growers->process, false).text);
}

/* `watched` is a process that grew and whose allocations were recorded, or NULL. */
static void point_to_heap(struct finding *finding, const struct evidence *evidence,
                          const struct process_row *watched, const struct grower *grower)
{
    if (watched && evidence->process_index.count > 1)
        snprintf(finding->selection, sizeof finding->selection, "--kind heap --pid %" PRId64,
                 watched->pid);
    else if (watched)
        snprintf(finding->selection, sizeof finding->selection, "--kind heap");
    else
        snprintf(finding->selection, sizeof finding->selection, "--pid %" PRId64,
                 grower->process->pid);
    if (!watched)
        finding_offer(finding, "heap -d 30s", grower->process);
}

void find_growth(const struct evidence *evidence, struct findings *findings)
{
    size_t count = 0;
    AUTO_FREE struct grower *growers = find_growers(evidence, &count);
    if (!count)
        return;
    struct table rates = {0};
    for (size_t i = 0; i < count; i++)
        table_add(&rates, process_key(growers[i].process->host, growers[i].process->pid))->value =
            i;
    struct profile heap;
    struct tally tally = {.profile = &heap};
    double growth = 0;
    const struct process_row *watched = NULL;
    profile_load(&heap, evidence->recording, kind_named("heap"));
    for (const struct profile_row *row = heap.rows; row < heap.rows + heap.row_count; row++) {
        const struct process_row *process = processes_find(evidence->processes, row->process);
        const struct entry *grower = table_find(&rates, process_key(process->host, process->pid));
        if (!grower)
            continue;
        if (row == heap.rows || row[-1].process != row->process)
            growth += growers[grower->value].rate * (double)process->duration_ns / 1e9;
        tally_add(&tally, row, (double)row->fields[FIELD_LIVE_WEIGHT]);
        watched = process;
    }
    struct tally_item top = tally_finish(&tally);
    /* A few blocks that happen to be live explain nothing. */
    bool explains = top.row && top.amount >= growth / 5;
    struct finding *finding =
        finding_add(findings, "memory", WEIGHT_OF_GROWTH, &heap, explains ? top.row->frame : 0);
    describe_growers(finding, evidence, growers, count);
    point_to_heap(finding, evidence,
                  explains ? processes_find(evidence->processes, top.row->process) : watched,
                  growers);
    say_more(&finding->summary, "%s%s.", explains ? ", from " : "",
             explains ? word_place(&heap, top.row->frame).text : "");
    if (explains)
        say_more(&finding->evidence,
                 "Of what that allocated, %.1f MiB stayed, while memory grew by %.1f MiB.",
                 top.amount / (double)MIB, growth / (double)MIB);
    else
        say_more(&finding->evidence, watched ? "No one function's allocations explain that."
                                             : "No allocation was recorded.");
    if (!explains && growers->has_collector)
        say_more(&finding->evidence, " It may be garbage that has yet to be collected.");
    table_free(&rates);
    profile_free(&heap);
}
