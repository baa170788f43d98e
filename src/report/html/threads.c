/* The groups of a snapshot, waits and deadlocks, in the words of the terminal. */
#include "report/threads.h"

#include "report/html/tree.h"

enum { MOST_MEMBERS = 30000 };

/* A copy of a view, whose printing goes to `text`. */
struct capture {
    struct thread_view view;
    char *text;
    size_t size;
};

static const struct thread_view *capture_begin(struct capture *capture,
                                               const struct thread_view *view)
{
    capture->view = *view;
    capture->view.file = must_have(open_memstream(&capture->text, &capture->size));
    return &capture->view;
}

static char *capture_end(struct capture *capture)
{
    fclose(capture->view.file);
    return must_have(capture->text);
}

char *page_wait_text(const struct thread_view *view, const struct profile_row *row)
{
    struct capture capture;
    print_wait(capture_begin(&capture, view), row);
    return capture_end(&capture);
}

void page_write_deadlocks(struct page *page, struct thread_view *view)
{
    struct capture capture;
    print_deadlocks(capture_begin(&capture, view));
    AUTO_FREE char *text = capture_end(&capture);
    json_text(page->json, "deadlocks", text);
}

static void write_members(struct page *page, const struct thread_view *view,
                          const struct thread_groups *groups)
{
    size_t count = 0, room = page_room(page, MOST_MEMBERS);
    json_open_table(page->json, "members", "group thread wait kernel");
    for (size_t i = 0; i < groups->count; i++) {
        for (size_t j = 0; j < groups->items[i].count; j++) {
            const struct profile_row *row = groups->items[i].members[j];
            AUTO_FREE char *wait = count++ < room ? page_wait_text(view, row) : NULL;
            json_cells(page->json, "zztt", i,
                       page_thread(page, row->process, row->tid, row->thread_name),
                       wait ? wait : "", j ? "" : view->profile.waits[row->wait].kernel_stack);
        }
    }
    json_close_table(page->json);
    if (count > room)
        page_thinned(page, "stacks: only the first %zu of %zu threads say what they wait for.",
                     room, count);
}

void page_write_groups(struct page *page, struct page_tree *tree, struct thread_view *view)
{
    struct thread_groups groups;
    thread_groups_find(&groups, &view->holders, view->places);
    json_open_table(page->json, "groups", "place node idle collective");
    for (size_t i = 0; i < groups.count; i++) {
        const struct thread_group *group = &groups.items[i];
        struct capture capture;
        print_place(capture_begin(&capture, view), group->frame);
        AUTO_FREE char *place = capture_end(&capture);
        json_cells(page->json, "tzbb", place, page_tree_stack(tree, group->frame),
                   group->urgency == URGENCY_IDLE,
                   group->frame == view->places[group->frame].collective);
    }
    json_close_table(page->json);
    write_members(page, view, &groups);
    thread_groups_free(&groups);
}
