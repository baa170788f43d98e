/* The view of `perch wall`: a table for each team of like threads, and a line for those that slept.
 */
#include "report/threads.h"

enum { LINES_ON_A_TERMINAL = 8, LIVE_LINES = 3, CALLERS = 2 };

/* Percentages. A thread that only wakes to find nothing to do still counts as asleep. */
#define ASLEEP 99.0
#define WORTH_A_LINE 0.5

/* Time in one state, at one place, for one kind of thing. */
struct line {
    const struct profile_row *heaviest;
    int64_t time;
    bool has_other_lines, has_other_objects;
};

struct lines {
    struct line *items;
    size_t count;
    struct table index;
};

struct team {
    const struct profile_row **members; /* a row of each thread */
    size_t count;
    struct lines lines;
    int64_t time, by_state[STATES], busy;
    bool slept;
};

static int64_t time_of(const struct profile_row *row)
{
    return row->fields[FIELD_WEIGHT];
}

static bool is_on_run_queue(const struct profile_row *row)
{
    return row->state == STATE_RUNNING || row->state == STATE_READY;
}

/* A running thread is spread over many lines, which would push all else off the table. */
static uint64_t line_key(const struct thread_view *view, const struct profile_row *row)
{
    const struct place *place = &view->places[row->frame];
    const struct profile_frame *frames = view->profile.frames;
    if (!is_on_run_queue(row)) {
        const char *call = view->profile.waits[row->wait].call;
        return table_key(place->loose, table_key(row->state, (uintptr_t)call));
    }
    size_t own = place->own ? place->own : place->entry;
    uint64_t functions = table_key(frames[place->entry].function, frames[own].function);
    return table_key(view->places[frames[own].parent].loose, table_key(functions, row->state));
}

static void add_row(const struct thread_view *view, struct lines *lines,
                    const struct profile_row *row)
{
    struct entry *entry = table_add(&lines->index, line_key(view, row));
    if (!entry->value) {
        MUST_APPEND(lines->items, lines->count)->heaviest = row;
        entry->value = lines->count;
    }
    struct line *line = &lines->items[entry->value - 1];
    const struct profile_frame *frames = view->profile.frames;
    line->has_other_lines |= frames[view->places[row->frame].own].line !=
                             frames[view->places[line->heaviest->frame].own].line;
    line->has_other_objects |= wait_key(view, row) != wait_key(view, line->heaviest);
    line->time = add_or_saturate(line->time, time_of(row));
    if (time_of(row) > time_of(line->heaviest))
        line->heaviest = row;
}

static int longest_first(const void *left, const void *right)
{
    const struct line *a = left, *b = right;
    if (a->time != b->time)
        return a->time > b->time ? -1 : 1;
    return (a->heaviest > b->heaviest) - (a->heaviest < b->heaviest);
}

static void lines_free(struct lines *lines)
{
    free(lines->items);
    table_free(&lines->index);
}

/* Threads are alike if they have the same name but for digits, and spend most time in one place. */
static uint64_t team_key(const struct thread_view *view, const struct profile_row *rows,
                         size_t count, bool *slept)
{
    struct lines lines = {0};
    int64_t time = 0;
    for (size_t i = 0; i < count; i++) {
        add_row(view, &lines, &rows[i]);
        time = add_or_saturate(time, time_of(&rows[i]));
    }
    struct line longest = {.heaviest = rows};
    for (size_t i = 0; i < lines.count; i++)
        longest = lines.items[i].time > longest.time ? lines.items[i] : longest;
    const struct profile_row *top = longest.heaviest;
    *slept = !is_on_run_queue(top) && percent_of(longest.time, time) >= ASLEEP;
    lines_free(&lines);
    if (*slept)
        return line_key(view, top);
    const struct place *place = &view->places[top->frame];
    size_t function =
        view->profile.frames[place->collective || !place->own ? place->entry : place->own].function;
    bool is_main = view_process(view, top)->pid == top->tid;
    return table_key(table_key(pool_name_key(top->thread_name), is_main), function);
}

static void add_thread(const struct thread_view *view, struct team *team,
                       const struct profile_row *rows, size_t count)
{
    *MUST_APPEND(team->members, team->count) = rows;
    for (const struct profile_row *row = rows; row < rows + count; row++) {
        add_row(view, &team->lines, row);
        team->time = add_or_saturate(team->time, time_of(row));
        team->by_state[row->state] = add_or_saturate(team->by_state[row->state], time_of(row));
        /* A wait for the GIL counts half, so that the thread which hogs it comes first. */
        if (!wait_is_idle(row, &view->profile.waits[row->wait]))
            team->busy =
                add_or_saturate(team->busy, time_of(row) / (1 + (row->state == STATE_GIL)));
    }
}

static int busiest_first(const void *left, const void *right)
{
    const struct team *a = left, *b = right;
    if (a->slept != b->slept)
        return a->slept - b->slept;
    double difference = (double)b->busy / (double)b->count - (double)a->busy / (double)a->count;
    if (difference)
        return difference > 0 ? 1 : -1;
    if (a->count != b->count)
        return a->count < b->count ? -1 : 1;
    return (a->members[0] > b->members[0]) - (a->members[0] < b->members[0]);
}

static struct team *find_teams(const struct thread_view *view, size_t *team_count)
{
    const struct profile *profile = &view->profile;
    struct team *teams = NULL;
    struct table index = {0};
    *team_count = 0;
    for (size_t first = 0, end = 0; first < profile->row_count; first = end) {
        const struct profile_row *rows = &profile->rows[first];
        while (end < profile->row_count && profile->rows[end].tid == rows->tid &&
               profile->rows[end].process == rows->process)
            end++;
        bool slept;
        struct entry *entry = table_add(&index, team_key(view, rows, end - first, &slept));
        if (!entry->value || !teams) {
            MUST_APPEND(teams, *team_count)->slept = slept;
            entry->value = *team_count;
        }
        add_thread(view, &teams[entry->value - 1], rows, end - first);
    }
    table_free(&index);
    for (size_t i = 0; i < *team_count; i++)
        qsort(teams[i].lines.items, teams[i].lines.count, sizeof(struct line), longest_first);
    if (teams)
        qsort(teams, *team_count, sizeof *teams, busiest_first);
    return teams;
}

static void print_cause(const struct thread_view *view, const struct line *line)
{
    print_wait(view, line->heaviest);
    fputs(line->has_other_objects ? ", and others\n" : "\n", view->file);
}

static void print_line(const struct thread_view *view, const struct team *team,
                       const struct line *line)
{
    const struct profile_row *row = line->heaviest;
    const struct place *place = &view->places[row->frame];
    fprintf(view->file, "  %5.1f%%  %8s  %-8s ", percent_of(line->time, team->time),
            format_time(line->time).text, state_words[row->state] ? state_words[row->state] : "");
    print_place(view, row->frame);
    fputs(line->has_other_lines ? " and other lines" : "", view->file);
    size_t caller = view->profile.frames[place->own ? place->own : place->entry].parent;
    caller = place->own ? caller : view->profile.frames[caller].parent;
    for (int i = 0; i < CALLERS && caller && (!place->own || view->places[caller].own); i++) {
        caller = place->own ? view->places[caller].own : caller;
        fprintf(view->file, " < %s", report_name(view->report, view_function(view, caller)->name));
        caller = view->profile.frames[caller].parent;
    }
    fputs(is_on_run_queue(row) && row->holds_gil ? "; holds the GIL\n" : "\n", view->file);
    if (!is_on_run_queue(row) && row->wait) {
        fprintf(view->file, "%31s", "");
        print_cause(view, line);
    }
}

static void print_team(const struct thread_view *view, const struct team *team, size_t most_lines)
{
    print_members(view, team->members, team->count);
    for (enum thread_state state = STATE_RUNNING; state < STATES; state++)
        if (state <= STATE_WAITING || team->by_state[state])
            fprintf(view->file, "%s %s %.1f%%", state == STATE_RUNNING ? ":" : ",",
                    state == STATE_GIL ? "waiting for the GIL" : state_words[state],
                    percent_of(team->by_state[state], team->time));
    putc('\n', view->file);
    int64_t rest = team->time;
    size_t shown = 0;
    for (; shown < MIN(team->lines.count, most_lines); shown++) {
        const struct line *line = &team->lines.items[shown];
        if (shown && percent_of(line->time, team->time) < WORTH_A_LINE)
            break;
        print_line(view, team, line);
        rest -= line->time;
    }
    if (shown < team->lines.count)
        fprintf(view->file, "  %5.1f%%  %8s  in %zu other place%s\n", percent_of(rest, team->time),
                format_time(rest).text, team->lines.count - shown,
                team->lines.count - shown == 1 ? "" : "s");
}

static void print_sleepers(const struct thread_view *view, const struct team *team)
{
    fputs("  ", view->file);
    print_members(view, team->members, team->count);
    fputs(" in ", view->file);
    print_place(view, team->lines.items[0].heaviest->frame);
    fputs("; ", view->file);
    print_cause(view, &team->lines.items[0]);
}

void write_wall_text(struct report *report, const struct kind *kind, bool brief)
{
    struct thread_view view;
    thread_view_begin(&view, report, kind);
    size_t count = 0, most = report->limit < 0 ? SIZE_MAX : (size_t)report->limit;
    size_t most_lines = brief ? LIVE_LINES : report->limit < 0 ? SIZE_MAX : LINES_ON_A_TERMINAL;
    AUTO_FREE struct team *teams = find_teams(&view, &count);
    most = brief ? LIVE_LINES : most;
    print_deadlocks(&view);
    for (size_t i = 0; i < MIN(count, most); i++) {
        bool follows_sleepers = i && teams[i - 1].slept;
        fputs(i && !follows_sleepers ? "\n" : "", view.file);
        if (teams[i].slept && !follows_sleepers)
            fputs("Slept in one place throughout:\n", view.file);
        if (teams[i].slept)
            print_sleepers(&view, &teams[i]);
        else
            print_team(&view, &teams[i], most_lines);
    }
    if (count > most && !brief)
        fprintf(view.file, "There are %zu more groups of threads; -v shows them.\n", count - most);
    if (!count)
        fputs("No thread was seen.\n", view.file);
    for (size_t i = 0; i < count; i++) {
        free(teams[i].members);
        lines_free(&teams[i].lines);
    }
    thread_view_end(&view);
}
