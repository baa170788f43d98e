#include "cli/record.h"

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/live_file.h"
#include "cli/course.h"

#define SAVE_INTERVAL (400 * MILLISECOND)
#define DRAIN_INTERVAL (20 * MILLISECOND)

/* A hostile target could keep refilling its buffers after the detach. */
enum { MOST_FINAL_DRAINS = 2000, LIVE_ROWS = 15 };

struct recorder {
    const struct collector_kind *kind;
    struct collector_settings settings;
    struct live_file file;
    uint64_t saved_at;
};

static perch_error *prepare(struct run *run)
{
    struct recorder *recorder = run->context;
    return recorder->settings.list ? NULL : live_file_create(&recorder->file, &run->targets);
}

static perch_error *start(struct run *run, struct member *member)
{
    const struct recorder *recorder = run->context;
    struct collector_settings settings = recorder->settings;
    settings.options = console_attach_options(run->targets.arguments, &member->pid);
    settings.held = run->launch.borrow;
    struct collector *collector;
    perch_error *error = collector_start(recorder->kind, member->pid, &settings, &collector);
    member->state = collector;
    if (error) {
        error_discard(collector_stop(collector));
        collector_release(collector);
        free(collector);
        member->state = NULL;
    }
    return error;
}

static perch_error *begin(struct run *run)
{
    struct recorder *recorder = run->context;
    const struct arguments *arguments = run->targets.arguments;
    size_t count = 0;
    for (size_t i = 0; !recorder->settings.list && i < run->targets.count; i++) {
        if (run->targets.members[i].state) {
            collector_begin(run->targets.members[i].state, &recorder->file.recording);
            count++;
        }
    }
    if (!count)
        return NULL;
    recorder->saved_at = now_ns();
    perch_error *error = recording_commit(&recorder->file.recording);
    if (!error)
        say("recording %zu process%s%s", count, count == 1 ? "" : "es",
            arguments->duration_ns == FOREVER && !arguments->program ? "; Ctrl-C ends it" : "");
    return error;
}

static perch_error *poll_member(struct run *run, struct member *member)
{
    (void)run;
    return collector_poll(member->state);
}

static perch_error *stop(struct run *run, struct member *member)
{
    (void)run;
    return collector_stop(member->state);
}

static void show_live(const struct run *run, struct recording *recording)
{
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *screen = must_have(open_memstream(&text, &size));
    uint64_t duration = run->targets.arguments->duration_ns, elapsed = now_ns() - run->started_at;
    if (duration == FOREVER)
        fprintf(screen, "%.0f s so far; Ctrl-C ends it\n", (double)elapsed / SECOND);
    else
        fprintf(screen, "%.0f s left\n", (double)(duration - MIN(duration, elapsed)) / SECOND);
    error_discard(output_text(recording, screen, LIVE_ROWS, true));
    fclose(screen);
    console_show(text);
}

static perch_error *tick(struct run *run)
{
    struct recorder *recorder = run->context;
    bool save = now_ns() - recorder->saved_at >= SAVE_INTERVAL, behind = false;
    if (save)
        recorder->saved_at = now_ns();
    for (size_t i = 0; i < run->targets.count; i++) {
        struct collector *collector = run->targets.members[i].state;
        if (collector)
            behind |= collector->kind->drain(collector);
        if (collector && save)
            collector_save(collector, false);
    }
    bool streams = recorder->kind != &trace_kind || recorder->settings.timeline;
    run->tick_ns = behind ? 0 : streams ? DRAIN_INTERVAL : SAVE_INTERVAL;
    perch_error *error = save ? recording_commit(&recorder->file.recording)
                              : recording_status(&recorder->file.recording);
    /* A command that we started shares the terminal. */
    if (!error && save && console_is_live() && !run->targets.arguments->program)
        show_live(run, &recorder->file.recording);
    return error;
}

/* One process's verdict fails the run only if no other's is good, or if exactness was asked for. */
static perch_error *wind_up(struct run *run)
{
    struct recorder *recorder = run->context;
    const struct arguments *arguments = run->targets.arguments;
    perch_error *verdict = NULL;
    bool any_good = false;
    for (size_t i = 0; i < run->targets.count; i++) {
        struct collector *collector = run->targets.members[i].state;
        if (!collector)
            continue;
        for (int round = 0; round < MOST_FINAL_DRAINS && collector->kind->drain(collector); round++)
            error_discard(recording_commit(collector->recording));
        collector_save(collector, true);
        perch_error *own = collector->kind->verdict ? collector->kind->verdict(collector) : NULL;
        any_good |= !own;
        verdict = error_first(verdict, own);
    }
    if (verdict && any_good && !arguments->strict && !arguments->exact) {
        report_error(verdict);
        verdict = NULL;
    }
    perch_error *error = recording_commit(&recorder->file.recording);
    if (!error)
        error = outputs_write(arguments, &recorder->file.recording, recorder->file.pattern);
    return error_first(error, verdict);
}

static perch_error *finish(struct run *run)
{
    struct recorder *recorder = run->context;
    bool has_data = run->begun && !recorder->settings.list;
    perch_error *error = has_data ? wind_up(run) : NULL;
    for (size_t i = 0; i < run->targets.count; i++) {
        struct collector *collector = run->targets.members[i].state;
        if (collector && recorder->settings.list && run->targets.count > 1)
            printf("process %d:\n", collector->pid);
        if (collector && recorder->settings.list)
            trace_print_catalog(collector, stdout);
        if (collector)
            collector_release(collector);
    }
    return error_first(error, live_file_close(&recorder->file, has_data, !error && !run->failed));
}

int record(const struct arguments *arguments, const struct collector_kind *kind,
           struct collector_settings settings)
{
    static const struct run_steps steps = {.prepare = prepare,
                                           .start = start,
                                           .stop = stop,
                                           .poll = poll_member,
                                           .begin = begin,
                                           .tick = tick,
                                           .finish = finish};
    char name[32], tool[PATH_MAX];
    snprintf(name, sizeof name, "libperch-%s.so", kind->name);
    int status = outputs_check_names(arguments, kind->name);
    if (status != STATUS_DONE || (status = report_error(find_own_file(name, tool))) != STATUS_DONE)
        return status;
    settings.tool = tool;
    struct recorder recorder = {.kind = kind, .settings = settings};
    struct run run = {
        .steps = &steps, .context = &recorder, .tick_ns = MILLISECOND, .immediate = settings.list};
    return run_command(&run, arguments);
}
