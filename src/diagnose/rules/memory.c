/* Memory that grows steadily, and what allocates the part that stays. */
#include "diagnose/growth.h"
#include "diagnose/rules.h"

struct grower {
    const struct process_row *process;
    double rate;
};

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
        double rate = steady_growth(readings, length);
        /* A short-lived process grows as it starts, and takes it all away as it ends. */
        if (process && rate > 0 && (double)process->duration_ns / 1e9 >= 0.75 * evidence->window)
            *MUST_APPEND(growers, *count) = (struct grower){process, rate};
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
    const struct thread_facts *first =
        evidence_thread(evidence, growers->process->id, growers->process->pid);
    if (count > 1 && finding->rank_count == count && count == evidence->rank_count)
        say_more(&finding->summary, "all ranks");
    else if (count > 1 || !first)
        say_more(&finding->summary, "%s%zu process%s", count > 1 ? "each of " : "", count,
                 count > 1 ? "es" : "");
    else
        say_more(&finding->summary, "%s", word_thread(first, false).text);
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
    profile_load(&heap, evidence->recording, kind_named("heap"));
    for (const struct profile_row *row = heap.rows; row < heap.rows + heap.row_count; row++) {
        const struct process_row *process = processes_find(evidence->processes, row->process);
        const struct entry *grower = table_find(&rates, process_key(process->host, process->pid));
        if (grower && (row == heap.rows || row[-1].process != row->process))
            growth += growers[grower->value].rate * (double)process->duration_ns / 1e9;
        if (grower)
            tally_add(&tally, row, (double)row->fields[FIELD_LIVE_WEIGHT]);
    }
    struct tally_item top = tally_finish(&tally);
    /* A few blocks that happen to be live explain nothing. */
    bool explains = top.row && top.amount >= growth / 5;
    struct finding *finding =
        finding_add(findings, "memory", WEIGHT_OF_GROWTH, &heap, explains ? top.row->frame : 0);
    describe_growers(finding, evidence, growers, count);
    say_more(&finding->summary, "%s%s.", explains ? ", from " : "",
             explains ? word_place(&heap, top.row->frame).text : "");
    if (explains)
        say_more(&finding->evidence,
                 "Of what that allocated, %.1f MiB stayed, while memory grew by %.1f MiB.",
                 top.amount / (double)MIB, growth / (double)MIB);
    else if (heap.row_count)
        say_more(&finding->evidence, "No one function's allocations explain that.");
    else
        say_more(&finding->evidence,
                 "No allocation was recorded; `perch heap` may show what makes them.");
    table_free(&rates);
    profile_free(&heap);
}
