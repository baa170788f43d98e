/* The view of `perch stacks`: deadlocks, and then each group of threads with its stack. */
#include "report/threads.h"

#include <inttypes.h>

enum { MOST_WAITS = 4, MOST_IDLE_FRAMES = 8, MOST_KERNEL_FRAMES = 6 };

struct waiters {
    const struct profile_row **members;
    size_t count;
};

/* The frames by which every call enters the kernel say nothing. */
static void print_kernel_frames(const struct thread_view *view, const char *frames)
{
    size_t most = view->report->limit < 0 ? SIZE_MAX : MOST_KERNEL_FRAMES, shown = 0;
    for (; *frames && shown < most; shown++) {
        if (starts_with(frames, "do_syscall_") || starts_with(frames, "invoke_syscall"))
            break;
        size_t length = strcspn(frames, ";");
        fprintf(view->file, "%s%.*s", shown ? " < " : "  kernel: ", (int)length, frames);
        frames += length + (frames[length] != '\0');
    }
    if (shown)
        putc('\n', view->file);
}

static void print_waits(const struct thread_view *view, const struct thread_group *group)
{
    struct waiters *sets = NULL;
    size_t count = 0;
    struct table index = {0};
    for (size_t i = 0; i < group->count; i++) {
        struct entry *entry = table_add(&index, wait_key(view, group->members[i]));
        if (!entry->value || !sets) {
            MUST_APPEND(sets, count);
            entry->value = count;
        }
        struct waiters *set = &sets[entry->value - 1];
        *MUST_APPEND(set->members, set->count) = group->members[i];
    }
    size_t shown = view->report->limit < 0 ? count : MIN(count, MOST_WAITS);
    for (size_t i = 0; i < shown; i++) {
        fputs("  ", view->file);
        if (count > 1) {
            print_members(view, sets[i].members, sets[i].count);
            fputs(": ", view->file);
        }
        print_wait(view, sets[i].members[0]);
        putc('\n', view->file);
    }
    if (shown < count)
        fprintf(view->file, "  and %zu other waits; -v shows them\n", count - shown);
    print_kernel_frames(view, view->profile.waits[group->members[0]->wait].kernel_stack);
    for (size_t i = 0; i < count; i++)
        free(sets[i].members);
    free(sets);
    table_free(&index);
}

/* Inside a collective call, the members are on different lines. */
static void print_frame(const struct thread_view *view, size_t index, bool with_line)
{
    const struct profile_frame *frame = &view->profile.frames[index];
    const struct profile_function *function = view_function(view, index);
    struct phrase line = format_line(frame);
    fprintf(view->file, "    %c %s", function->own ? '*' : ' ',
            report_name(view->report, function->name));
    if (with_line && *line.text)
        fprintf(view->file, "  %s", line.text);
    else if (*function->library)
        fprintf(view->file, "  (%s)", function->library);
    fputs(frame->inlined ? " [inlined]\n" : "\n", view->file);
}

static void print_group(const struct thread_view *view, const struct thread_group *group)
{
    print_members(view, group->members, group->count);
    fputs(" in ", view->file);
    print_place(view, group->frame);
    putc('\n', view->file);
    print_waits(view, group);
    bool brief = group->urgency == URGENCY_IDLE && view->report->limit >= 0;
    size_t frame = group->frame;
    for (size_t shown = 0; frame && (!brief || shown < MOST_IDLE_FRAMES); shown++) {
        print_frame(view, frame, frame != view->places[frame].collective);
        frame = view->profile.frames[frame].parent;
    }
    if (frame)
        fprintf(view->file, "      and %" PRIu32 " more frames\n",
                view->profile.frames[frame].depth);
}

void write_places_text(struct report *report, const struct kind *kind, bool brief)
{
    (void)brief;
    struct thread_view view;
    struct thread_groups groups;
    thread_view_begin(&view, report, kind);
    thread_groups_find(&groups, &view.holders, view.places);
    print_deadlocks(&view);
    for (size_t i = 0; i < groups.count; i++) {
        fputs(i ? "\n" : "", view.file);
        print_group(&view, &groups.items[i]);
    }
    if (!groups.count)
        fputs("No thread was seen.\n", view.file);
    thread_groups_free(&groups);
    thread_view_end(&view);
}
