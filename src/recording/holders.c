#include "recording/holders.h"

/* A wait counts as lasting if its last sample is this close to its process's last. */
#define CLOSE_TO_THE_END INT64_C(250000000)

static int ascending(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

size_t sort_distinct(int64_t *numbers, size_t count)
{
    size_t kept = 0;
    if (count)
        qsort(numbers, count, sizeof *numbers, ascending);
    for (size_t i = 0; i < count; i++)
        if (!kept || numbers[i] != numbers[kept - 1])
            numbers[kept++] = numbers[i];
    return kept;
}

uint64_t process_key(const char *host, int64_t pid)
{
    return table_key(hash_bytes(HASH_SEED, host, strlen(host)), (uint64_t)pid);
}

/* A thread's id is never 0, so that stands for the process's thread that waits for a file lock. */
static uint64_t thread_key(int64_t process, int64_t tid)
{
    return table_key((uint64_t)process, (uint64_t)tid);
}

const struct process_row *holders_process(const struct holders *holders,
                                          const struct profile_row *waiter)
{
    const struct process_row *own = processes_find(holders->processes, waiter->process);
    int64_t pid = holders->profile->waits[waiter->wait].holder_pid;
    if (pid == own->pid)
        return own;
    const struct entry *entry = table_find(&holders->process_ids, process_key(own->host, pid));
    const struct process_row *other = entry ? (const struct process_row *)entry->value : NULL;
    /* Recordings of different times may have been merged. */
    bool together = other &&
                    (double)other->start_ns <
                        (double)own->start_ns + (double)own->duration_ns + CLOSE_TO_THE_END &&
                    (double)own->start_ns <
                        (double)other->start_ns + (double)other->duration_ns + CLOSE_TO_THE_END;
    return together ? other : NULL;
}

static const struct profile_row *last_row(const struct holders *holders, int64_t process,
                                          int64_t tid)
{
    const struct entry *entry = table_find(&holders->last_rows, thread_key(process, tid));
    return entry ? (const struct profile_row *)entry->value : NULL;
}

const struct profile_row *holders_thread(const struct holders *holders,
                                         const struct profile_row *waiter)
{
    const struct process_row *process = holders_process(holders, waiter);
    int64_t tid = holders->profile->waits[waiter->wait].holder_tid;
    return process && tid ? last_row(holders, process->id, tid) : NULL;
}

/* The time of the last sample of each row and of each process. */
static void load_ends(struct table *ends, const struct profile *profile,
                      struct recording *recording)
{
    sqlite3_stmt *row = db_query(recording,
                                 "SELECT sample, process, max(time_ns + span_ns) FROM sample_times "
                                 "CROSS JOIN samples s ON s.id = sample CROSS JOIN processes p "
                                 "ON p.id = process WHERE kind = ? GROUP BY sample",
                                 "t", profile->kind->name);
    while (db_next(recording, row)) {
        uint64_t end = (uint64_t)db_int(row, 2);
        table_add(ends, table_key((uint64_t)db_int(row, 0), 0))->value = end;
        struct entry *latest = table_add(ends, table_key((uint64_t)db_int(row, 1), 1));
        latest->value = MAX(latest->value, end);
    }
}

static uint64_t end_of(struct table *ends, int64_t id, bool of_process)
{
    return table_add(ends, table_key((uint64_t)id, of_process))->value;
}

static void index_threads(struct holders *holders, struct table *ends)
{
    const struct profile *profile = holders->profile;
    for (size_t i = 0; i < profile->row_count; i++) {
        const struct profile_row *row = &profile->rows[i];
        const struct process_row *process = processes_find(holders->processes, row->process);
        table_add(&holders->process_ids, process_key(process->host, process->pid))->value =
            (uintptr_t)process;
        uint64_t end = end_of(ends, row->id, false);
        struct entry *last = table_add(&holders->last_rows, thread_key(row->process, row->tid));
        if (!last->value || end >= last->extra)
            *last = (struct entry){last->key, (uintptr_t)row, end};
    }
}

static bool lasts(const struct holders *holders, struct table *ends, const struct profile_row *row)
{
    const struct process_row *process = processes_find(holders->processes, row->process);
    return row->unmoved && row == last_row(holders, row->process, row->tid) &&
           (!process->interval ||
            end_of(ends, row->id, false) + CLOSE_TO_THE_END >= end_of(ends, row->process, true));
}

static bool waits_for_file_lock(const struct holders *holders, const struct profile_row *row)
{
    return strcmp(holders->profile->waits[row->wait].kind, "file lock") == 0;
}

/*
 * A file lock belongs to a process. As in the kernel's own search for deadlocks, that process is
 * taken to be stuck if one of its threads waits for a file lock, or else if its only thread waits.
 */
static const struct profile_row *blocker_of(const struct holders *holders,
                                            const struct profile_row *row)
{
    const struct profile_wait *wait = &holders->profile->waits[row->wait];
    const struct process_row *process = wait->holder_pid ? holders_process(holders, row) : NULL;
    if (!process || wait->holder_tid)
        return process ? holders_thread(holders, row) : NULL;
    size_t count;
    const struct profile_row *rows = profile_rows_of(holders->profile, process->id, &count);
    if (count && rows[0].tid == rows[count - 1].tid)
        return last_row(holders, process->id, rows[0].tid);
    bool between_locks = process->id != row->process && waits_for_file_lock(holders, row);
    return between_locks ? last_row(holders, process->id, 0) : NULL;
}

static void link_waiters(struct holders *holders, struct table *ends)
{
    const struct profile *profile = holders->profile;
    const struct profile_row *end = profile->rows + profile->row_count;
    for (const struct profile_row *row = profile->rows; row < end; row++)
        if (waits_for_file_lock(holders, row) && lasts(holders, ends, row))
            table_add(&holders->last_rows, thread_key(row->process, 0))->value = (uintptr_t)row;
    for (const struct profile_row *row = profile->rows; row < end; row++) {
        const struct profile_row *blocker = blocker_of(holders, row);
        const char *kind = profile->waits[row->wait].kind;
        if (blocker && strcmp(kind, "join") != 0 && strcmp(kind, "child") != 0)
            holders_node(holders, blocker)->is_waited_for = true;
        if (blocker && lasts(holders, ends, row) && lasts(holders, ends, blocker))
            holders_node(holders, row)->blocker = blocker;
    }
}

static void add_deadlock(struct holders *holders, const struct profile_row *first)
{
    struct deadlock *deadlock = MUST_APPEND(holders->deadlocks, holders->deadlock_count);
    const struct profile_row *row = first;
    do {
        *MUST_APPEND(deadlock->members, deadlock->count) = row;
        holders_node(holders, row)->in_deadlock = true;
        row = holders_node(holders, row)->blocker;
    } while (row != first);
}

/* Each thread waits for at most one other, so a walk that meets itself has found a new cycle. */
static void find_cycles(struct holders *holders)
{
    const struct profile *profile = holders->profile;
    AUTO_FREE size_t *walk_of = must_have(calloc(profile->row_count + 1, sizeof *walk_of));
    for (size_t walk = 1; walk <= profile->row_count; walk++) {
        const struct profile_row *row = &profile->rows[walk - 1];
        for (; row && !walk_of[row - profile->rows]; row = holders_node(holders, row)->blocker)
            walk_of[row - profile->rows] = walk;
        if (row && walk_of[row - profile->rows] == walk)
            add_deadlock(holders, row);
    }
}

void holders_find(struct holders *holders, const struct profile *profile,
                  const struct processes *processes, struct recording *recording)
{
    *holders = (struct holders){.profile = profile, .processes = processes};
    holders->nodes = must_have(calloc(profile->row_count + 1, sizeof *holders->nodes));
    bool any_holder = false;
    for (size_t i = 0; i < profile->wait_count; i++)
        any_holder |= profile->waits[i].holder_pid != 0;
    if (!any_holder || !profile->row_count)
        return;
    struct table ends = {0};
    load_ends(&ends, profile, recording);
    index_threads(holders, &ends);
    link_waiters(holders, &ends);
    table_free(&ends);
    find_cycles(holders);
}

void holders_free(struct holders *holders)
{
    for (size_t i = 0; i < holders->deadlock_count; i++)
        free(holders->deadlocks[i].members);
    free(holders->deadlocks);
    free(holders->nodes);
    table_free(&holders->last_rows);
    table_free(&holders->process_ids);
}
