/* `perch stacks --json`. docs/waiting.md lists the fields. */
#include "base/text.h"
#include "report/export/json.h"
#include "report/threads.h"

static void put_kernel_frames(FILE *file, const char *frames)
{
    AUTO_FREE char *copy = must_have(strdup(frames));
    fputs(", \"kernel\": [", file);
    for (char *rest = *copy ? copy : NULL; rest; fputs(rest ? ", " : "", file))
        text_write_json(file, strsep(&rest, ";"));
    putc(']', file);
}

static void put_wait(FILE *file, const struct profile_wait *wait)
{
    if (!*wait->kind) {
        fputs(", \"wait\": null", file);
        return;
    }
    put_text(file, ", \"wait\": {", "kind", wait->kind);
    put_text(file, ", ", "call", wait->call);
    put_text(file, ", ", "object", wait->object);
    put_number(file, "address", (int64_t)wait->address, wait->address);
    put_number(file, "holder_pid", wait->holder_pid, wait->holder_pid);
    put_number(file, "holder_tid", wait->holder_tid, wait->holder_tid);
    put_flag(file, "timed", wait->timed);
    put_kernel_frames(file, wait->kernel_stack);
    putc('}', file);
}

static void put_place(const struct thread_view *view, size_t frame)
{
    size_t own = view->places[frame].own;
    const struct profile_frame *line = &view->profile.frames[own];
    put_text(view->file, ", ", "function", own ? view_function(view, own)->name : NULL);
    put_text(view->file, ", ", "file", line->file);
    put_number(view->file, "line", line->line, line->line);
}

static void put_threads(const struct thread_view *view, const struct profile_row *const *members,
                        size_t count)
{
    FILE *file = view->file;
    fputs("\"threads\": [", file);
    for (size_t i = 0; i < count; i++) {
        const struct profile_row *row = members[i];
        const struct process_row *process = view_process(view, row);
        put_text(file, i ? ",\n    {" : "\n    {", "host", process->host);
        put_number(file, "pid", process->pid, true);
        put_number(file, "tid", row->tid, true);
        put_number(file, "rank", process->rank, process->rank >= 0);
        put_text(file, ", ", "name", row->thread_name);
        put_text(file, ", ", "state", state_words[row->state]);
        put_place(view, row->frame);
        put_flag(file, "holds_gil", row->holds_gil);
        put_wait(file, &view->profile.waits[row->wait]);
        put_text(file, ", ", "remark", view->profile.waits[row->wait].remark);
        putc('}', file);
    }
    putc(']', file);
}

static void put_ids(FILE *file, const char *key, struct id_list ids)
{
    put_numbers(file, key, ids.items, ids.count);
    free(ids.items);
}

static void put_stack(const struct thread_view *view, size_t innermost)
{
    FILE *file = view->file;
    bool truncated = false;
    fputs(",\n   \"stack\": [", file);
    for (size_t index = innermost; index; index = view->profile.frames[index].parent) {
        const struct profile_frame *frame = &view->profile.frames[index];
        const struct profile_function *function = view_function(view, index);
        bool has_line = frame->line && index != view->places[index].collective;
        truncated = strcmp(function->name, "[truncated]") == 0;
        put_text(file, index == innermost ? "\n    {" : ",\n    {", "function", function->name);
        put_text(file, ", ", "file", frame->file);
        put_number(file, "line", frame->line, has_line);
        put_text(file, ", ", "library", function->library);
        put_flag(file, "inlined", frame->inlined);
        put_flag(file, "own", function->own);
        putc('}', file);
    }
    putc(']', file);
    put_flag(file, "truncated", truncated);
}

static void put_group(const struct thread_view *view, const struct thread_group *group)
{
    FILE *file = view->file;
    const char *entry = view_function(view, view->places[group->frame].entry)->name;
    put_text(file, "{", "in", entry + starts_with(entry, "PMPI_"));
    put_place(view, group->frame);
    put_flag(file, "idle", group->urgency == URGENCY_IDLE);
    put_ids(file, "ranks", ids_of(view, group->members, group->count, MEMBER_RANK));
    put_ids(file, "pids", ids_of(view, group->members, group->count, MEMBER_PID));
    put_stack(view, group->frame);
    fputs(",\n   ", file);
    put_threads(view, group->members, group->count);
    putc('}', file);
}

struct note_list {
    FILE *file;
    size_t count;
};

static void put_note(void *context, const struct process_row *process, const char *text)
{
    struct note_list *list = context;
    put_text(list->file, list->count++ ? ",\n  {" : "\n  {", "text", text);
    put_number(list->file, "pid", process ? process->pid : 0, process);
    putc('}', list->file);
}

void write_places_json(struct report *report)
{
    FILE *file = report->file;
    struct thread_view view;
    struct thread_groups groups;
    thread_view_begin(&view, report, kind_named("stacks"));
    thread_groups_find(&groups, &view.holders, view.places);
    fputs("{\"deadlocks\": [", file);
    for (size_t i = 0; i < view.holders.deadlock_count; i++) {
        fputs(i ? ",\n  {" : "\n  {", file);
        put_threads(&view, view.holders.deadlocks[i].members, view.holders.deadlocks[i].count);
        putc('}', file);
    }
    fputs("],\n \"groups\": [", file);
    for (size_t i = 0; i < groups.count; i++) {
        fputs(i ? ",\n  " : "\n  ", file);
        put_group(&view, &groups.items[i]);
    }
    fputs("],\n \"notes\": [", file);
    notes_each(report->recording, &report->processes, put_note, &(struct note_list){file, 0});
    fputs("]}\n", file);
    thread_groups_free(&groups);
    thread_view_end(&view);
}
