#include "diagnose/evidence.h"

/* Shares. The kernel's accounts and our clock differ a little, and so do the processes' windows. */
#define NEARLY_ALL 0.98
#define MOST_OF_THE_WINDOW 0.9

const struct thread_facts *evidence_thread(const struct evidence *evidence, int64_t process,
                                           int64_t tid)
{
    const struct entry *entry =
        table_find(&evidence->thread_index, table_key((uint64_t)process, (uint64_t)tid));
    return entry ? &evidence->threads[entry->value] : NULL;
}

static void sum_up(const struct evidence *evidence, struct thread_facts *thread)
{
    const struct profile_row *end = thread->rows + thread->row_count;
    thread->top = thread->rows;
    for (const struct profile_row *row = thread->rows; row < end; row++) {
        thread->time += row_time(row);
        thread->spent[row_activity(evidence, row)] += row_time(row);
        thread->on_processor += row->state == STATE_RUNNING ? row_time(row) : 0;
        thread->top = row_time(row) > row_time(thread->top) ? row : thread->top;
    }
    uint64_t place = evidence->places[thread->top->frame].loose;
    for (const struct profile_row *row = thread->rows; row < end; row++)
        thread->at_top += evidence->places[row->frame].loose == place ? row_time(row) : 0;
}

static void add_threads(struct evidence *evidence)
{
    const struct profile *profile = &evidence->profile;
    for (size_t first = 0, end = 0; first < profile->row_count; first = end) {
        const struct profile_row *rows = &profile->rows[first];
        while (end < profile->row_count && profile->rows[end].tid == rows->tid &&
               profile->rows[end].process == rows->process)
            end++;
        const struct process_row *process = processes_find(evidence->processes, rows->process);
        struct thread_facts thread = {.process = process,
                                      .rows = rows,
                                      .row_count = end - first,
                                      .is_main = rows->tid == process->pid};
        sum_up(evidence, &thread);
        if (thread.time <= 0)
            continue;
        table_add(&evidence->thread_index, table_key((uint64_t)process->id, (uint64_t)rows->tid))
            ->value = evidence->thread_count;
        table_add(&evidence->process_index, process_key(process->host, process->pid))->value =
            (uintptr_t)process;
        *MUST_APPEND(evidence->threads, evidence->thread_count) = thread;
        evidence->window = MAX(evidence->window, (double)process->duration_ns / 1e9);
    }
}

static void add_spans(struct evidence *evidence)
{
    const struct profile *profile = &evidence->profile;
    struct table rows = {0};
    for (size_t i = 0; i < profile->row_count; i++)
        table_add(&rows, table_key((uint64_t)profile->rows[i].id, 0))->value = i;
    double origin = (double)recording_start(evidence->recording);
    sqlite3_stmt *times = profile_times(profile, evidence->recording);
    while (db_next(evidence->recording, times)) {
        const struct entry *entry = table_find(&rows, table_key((uint64_t)db_int(times, 0), 0));
        const struct profile_row *row = entry ? &profile->rows[entry->value] : NULL;
        const struct thread_facts *found =
            row ? evidence_thread(evidence, row->process, row->tid) : NULL;
        if (!found)
            continue;
        struct thread_facts *thread = &evidence->threads[found - evidence->threads];
        double start = ((double)db_int(times, 1) - origin) / 1e9;
        *MUST_APPEND(thread->spans, thread->span_count) =
            (struct span){row, start, start + (double)db_int(times, 2) / 1e9};
    }
    table_free(&rows);
}

/*
 * A rank's helpers, children and wrapper all have its number. The job's own thread is a main one
 * that meets the other ranks, or else the one that does most.
 */
static double claim_to_rank(const struct evidence *evidence, const struct thread_facts *thread)
{
    bool has_own_code = evidence->places[thread->top->frame].own;
    bool meets = thread->spent[ACTIVITY_SYNC] > 0 && has_own_code;
    bool is_worker = awaits_orders(evidence, thread->top);
    double passive =
        thread_share(thread, ACTIVITY_IDLE) / 2 + thread_share(thread, ACTIVITY_RELATIVE);
    return 4 * meets + 2 * thread->is_main - is_worker - passive;
}

static void choose_ranks(struct evidence *evidence)
{
    struct table index = {0};
    for (size_t i = 0; i < evidence->thread_count; i++) {
        const struct thread_facts *thread = &evidence->threads[i];
        if (thread->process->rank < 0 || thread->time < evidence->window / 2)
            continue;
        struct entry *entry = table_add(&index, (uint64_t)thread->process->rank + 1);
        if (!entry->value) {
            *MUST_APPEND(evidence->ranks, evidence->rank_count) = thread;
            entry->value = evidence->rank_count;
        }
        const struct thread_facts **chosen = &evidence->ranks[entry->value - 1];
        if (claim_to_rank(evidence, thread) > claim_to_rank(evidence, *chosen))
            *chosen = thread;
    }
    table_free(&index);
}

void evidence_load(struct evidence *evidence, struct recording *recording,
                   const struct processes *processes, const struct kind *kind)
{
    *evidence = (struct evidence){.recording = recording, .processes = processes};
    struct profile *profile = &evidence->profile;
    profile_load(profile, recording, kind);
    holders_find(&evidence->holders, profile, processes, recording);
    evidence->places = places_of(profile);
    evidence->activities = must_have(calloc(profile->row_count + 1, sizeof *evidence->activities));
    for (size_t i = 0; i < profile->row_count; i++)
        evidence->activities[i] = activity_of(profile, evidence->places, &profile->rows[i]);
    add_threads(evidence);
    add_spans(evidence);
    choose_ranks(evidence);
}

void evidence_free(struct evidence *evidence)
{
    for (size_t i = 0; i < evidence->thread_count; i++)
        free(evidence->threads[i].spans);
    free(evidence->threads);
    free(evidence->ranks);
    free(evidence->activities);
    free(evidence->places);
    table_free(&evidence->thread_index);
    table_free(&evidence->process_index);
    holders_free(&evidence->holders);
    profile_free(&evidence->profile);
}

size_t own_depth(const struct evidence *evidence, size_t frame)
{
    size_t depth = 0;
    for (; (frame = evidence->places[frame].own); frame = evidence->profile.frames[frame].parent)
        depth++;
    return depth;
}

bool thread_stands(const struct evidence *evidence, const struct thread_facts *thread)
{
    return thread->time >= MOST_OF_THE_WINDOW * evidence->window &&
           thread->at_top >= NEARLY_ALL * thread->time;
}

bool thread_is_motionless(const struct evidence *evidence, const struct thread_facts *thread)
{
    return thread_stands(evidence, thread) && thread->on_processor == 0;
}

bool thread_is_bystander(const struct evidence *evidence, const struct thread_facts *thread)
{
    return evidence->rank_count && thread->process->rank < 0;
}

static const struct process_row *process_on(const struct evidence *evidence, const char *host,
                                            int64_t pid)
{
    const struct entry *entry = table_find(&evidence->process_index, process_key(host, pid));
    return entry ? (const struct process_row *)entry->value : NULL;
}

const struct process_row *evidence_peer(const struct evidence *evidence,
                                        const struct profile_row *row)
{
    const struct process_row *process = processes_find(evidence->processes, row->process);
    const char *object = row_wait(evidence, row)->object, *words = strstr(object, " process ");
    if (strstr(object, " this process"))
        return process;
    return words
               ? process_on(evidence, process->host, strtoll(words + strlen(" process "), NULL, 10))
               : NULL;
}

bool awaits_orders(const struct evidence *evidence, const struct profile_row *row)
{
    const struct process_row *process = processes_find(evidence->processes, row->process);
    const struct process_row *parent = process_on(evidence, process->host, process->parent_pid);
    const struct profile_wait *wait = row_wait(evidence, row);
    const struct process_row *peer = evidence_peer(evidence, row);
    bool reads = !strstr(wait->call, "write") && !starts_with(wait->call, "send");
    return parent && reads && peer && peer->parent_pid != process->pid &&
           strcmp(parent->program, process->program) == 0;
}

double evidence_reading(const struct evidence *evidence, const struct process_row *process,
                        const char *name, bool change)
{
    sqlite3_stmt *row = db_query(evidence->recording,
                                 "SELECT value FROM readings WHERE process = ? AND name = ? "
                                 "ORDER BY time_ns",
                                 "it", process->id, name);
    double first = 0, last = 0;
    for (size_t i = 0; db_next(evidence->recording, row); i++) {
        last = (double)db_int(row, 0);
        first = i ? first : last;
    }
    return change ? last - first : last;
}
