#include "report/threads.h"

#include <ctype.h>
#include <inttypes.h>

enum { MOST_ID_RANGES = 6 };

void thread_view_begin(struct thread_view *view, struct report *report, const struct kind *kind)
{
    *view = (struct thread_view){.report = report, .file = report->file};
    profile_load(&view->profile, report->recording, kind);
    holders_find(&view->holders, &view->profile, &report->processes, report->recording);
    view->places = places_of(&view->profile);
}

void thread_view_end(struct thread_view *view)
{
    free(view->places);
    holders_free(&view->holders);
    profile_free(&view->profile);
}

const struct profile_function *view_function(const struct thread_view *view, size_t frame)
{
    return &view->profile.functions[view->profile.frames[frame].function];
}

const struct process_row *view_process(const struct thread_view *view,
                                       const struct profile_row *row)
{
    return processes_find(&view->report->processes, row->process);
}

struct id_list ids_of(const struct thread_view *view, const struct profile_row *const *members,
                      size_t count, enum member_number which)
{
    struct id_list ids = {must_have(calloc(count + 1, sizeof *ids.items)), 0};
    for (size_t i = 0; i < count; i++) {
        const struct process_row *process = view_process(view, members[i]);
        const int64_t choices[] = {process->rank, process->pid, members[i]->tid};
        if (choices[which] >= 0)
            ids.items[ids.count++] = choices[which];
    }
    ids.count = sort_distinct(ids.items, ids.count);
    return ids;
}

/* Such as "pids 7-9,12". It frees the ids. */
static void print_ranges(FILE *file, const char *noun, struct id_list ids, size_t most_ranges)
{
    fprintf(file, "%s%s ", noun, ids.count == 1 ? "" : "s");
    for (size_t i = 0, ranges = 0; i < ids.count; i++) {
        if (ranges++ == most_ranges) {
            fputs(",...", file);
            break;
        }
        size_t first = i;
        while (i + 1 < ids.count && ids.items[i + 1] - 1 == ids.items[i])
            i++;
        fprintf(file, "%s%" PRId64, first ? "," : "", ids.items[first]);
        if (i > first)
            fprintf(file, "-%" PRId64, ids.items[i]);
    }
    free(ids.items);
}

uint64_t pool_name_key(const char *name)
{
    uint64_t hash = HASH_SEED;
    for (; *name; name++)
        if (!isdigit((unsigned char)*name))
            hash = hash_bytes(hash, name, 1);
    return hash;
}

static void print_names(FILE *file, const struct profile_row *const *members, size_t count)
{
    size_t other = 1;
    while (other < count && strcmp(members[other]->thread_name, members[0]->thread_name) == 0)
        other++;
    if (*members[0]->thread_name)
        fprintf(file, " (%s%s)", members[0]->thread_name, other < count ? ", ..." : "");
}

struct makeup {
    size_t ranked, main_threads;
    bool has_several_hosts;
};

static struct makeup makeup_of(const struct thread_view *view,
                               const struct profile_row *const *members, size_t count)
{
    struct makeup makeup = {0};
    for (size_t i = 0; i < count; i++) {
        const struct process_row *process = view_process(view, members[i]);
        makeup.ranked += process->rank >= 0;
        makeup.main_threads += process->pid == members[i]->tid;
        makeup.has_several_hosts |=
            strcmp(process->host, view_process(view, members[0])->host) != 0;
    }
    return makeup;
}

void print_members(const struct thread_view *view, const struct profile_row *const *members,
                   size_t count)
{
    FILE *file = view->file;
    const struct processes *processes = &view->report->processes;
    const struct process_row *first = view_process(view, members[0]);
    struct makeup makeup = makeup_of(view, members, count);
    size_t most = view->report->limit < 0 ? SIZE_MAX : MOST_ID_RANGES;
    bool alone = processes->count == 1 && !makeup.ranked;
    bool whole_processes = makeup.main_threads == count && !alone;
    if (!whole_processes) {
        if (count == 1)
            fprintf(file, "thread %" PRId64, members[0]->tid);
        else
            fprintf(file, "%zu threads", count);
        print_names(file, members, count);
        if (alone && count > 1)
            print_ranges(file, ", tid", ids_of(view, members, count, MEMBER_TID), MOST_ID_RANGES);
        if (alone)
            return;
        fputs(" of ", file);
    }
    if (makeup.ranked)
        print_ranges(file, "rank", ids_of(view, members, count, MEMBER_RANK), SIZE_MAX);
    if (makeup.ranked == count)
        return;
    print_ranges(file, makeup.ranked ? " and others, with pid" : "pid",
                 ids_of(view, members, count, MEMBER_PID), most);
    if (makeup.has_several_hosts)
        fputs(" on several hosts", file);
    else if (strcmp(processes->items[0].host, processes->items[processes->count - 1].host) != 0)
        fprintf(file, " on %s", first->host);
    if (whole_processes && count == 1)
        fprintf(file, " (%.60s)", first->command);
    else if (whole_processes)
        print_names(file, members, count);
}

static void print_function(const struct thread_view *view, size_t frame, bool with_line)
{
    const char *name = view_function(view, frame)->name;
    struct phrase line = format_line(&view->profile.frames[frame]);
    fprintf(view->file, "%s", report_name(view->report, name) + starts_with(name, "PMPI_"));
    if (with_line && *line.text)
        fprintf(view->file, " (%s)", line.text);
}

void print_place(const struct thread_view *view, size_t frame)
{
    const struct place *place = &view->places[frame];
    size_t caller = place->own ? place->own : view->profile.frames[place->entry].parent;
    bool has_caller = caller && *view_function(view, caller)->name != '[';
    if (place->entry != caller || !has_caller) {
        print_function(view, place->entry, false);
        fputs(has_caller ? ", from " : "", view->file);
    }
    if (has_caller)
        print_function(view, caller, true);
}

static void print_holder(const struct thread_view *view, const struct profile_row *row)
{
    const struct profile_wait *wait = &view->profile.waits[row->wait];
    const struct process_row *process = holders_process(&view->holders, row);
    const struct profile_row *thread = holders_thread(&view->holders, row);
    FILE *file = view->file;
    fputs(strcmp(wait->kind, "join") == 0 ? "joining " : ", held by ", file);
    if (wait->holder_tid)
        fprintf(file, "thread %" PRId64, wait->holder_tid);
    if (thread && *thread->thread_name)
        fprintf(file, " (%s)", thread->thread_name);
    if (wait->holder_tid && process == view_process(view, row))
        return;
    fputs(wait->holder_tid ? " of " : "", file);
    if (process && process->rank >= 0)
        fputs(process->label, file);
    else
        fprintf(file, "process %" PRId64, wait->holder_pid);
}

void print_wait(const struct thread_view *view, const struct profile_row *row)
{
    const struct profile_wait *wait = &view->profile.waits[row->wait];
    FILE *file = view->file;
    bool joins = wait->holder_tid && strcmp(wait->kind, "join") == 0;
    if (row->state == STATE_RUNNING || row->state == STATE_READY)
        fputs(state_words[row->state], file);
    else if (*wait->call)
        fprintf(file, "waiting in %s%s", wait->call, *wait->object ? ": " : "");
    else if (*wait->kind && strcmp(wait->kind, "other") != 0)
        fprintf(file, "waiting: %s%s", wait->kind, *wait->object ? ", " : "");
    else
        fputs(row->state == STATE_STOPPED ? "not running" : "waiting", file);
    fputs(joins ? "" : wait->object, file);
    if (wait->holder_pid && strcmp(wait->kind, "child") != 0)
        print_holder(view, row);
    if (wait->timed && strcmp(wait->kind, "sleep") != 0)
        fputs(", with a time-out", file);
    if (row->holds_gil)
        fputs("; holds the GIL", file);
    if (*wait->remark)
        fprintf(file, " [%s]", wait->remark);
}

uint64_t wait_key(const struct thread_view *view, const struct profile_row *row)
{
    const struct profile_wait *wait = &view->profile.waits[row->wait];
    /* The profile keeps one copy of each text. */
    const uint64_t words[] = {row->state,
                              row->holds_gil,
                              wait->timed,
                              (uintptr_t)wait->call,
                              (uintptr_t)wait->object,
                              (uintptr_t)wait->remark,
                              (uint64_t)wait->holder_pid,
                              (uint64_t)wait->holder_tid};
    return table_key(hash_bytes(HASH_SEED, words, sizeof words), 0);
}

void print_deadlocks(const struct thread_view *view)
{
    for (size_t i = 0; i < view->holders.deadlock_count; i++) {
        const struct deadlock *deadlock = &view->holders.deadlocks[i];
        if (deadlock->count == 1)
            fputs("Found a deadlock: this thread waits for itself.\n", view->file);
        else
            fprintf(view->file, "Found a deadlock: these %zu threads wait for one another.\n",
                    deadlock->count);
        for (size_t j = 0; j < deadlock->count; j++) {
            fputs("  ", view->file);
            print_members(view, &deadlock->members[j], 1);
            fputs(" in ", view->file);
            print_place(view, deadlock->members[j]->frame);
            fputs("\n    ", view->file);
            print_wait(view, deadlock->members[j]);
            putc('\n', view->file);
        }
        putc('\n', view->file);
    }
}
