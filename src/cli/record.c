#include "cli/record.h"

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/course.h"
#include "cli/keys.h"
#include "cli/live_file.h"
#include "cli/output_names.h"
#include "collect/nursery.h"
#include "collect/unwinding.h"
#include "collect/writer.h"

enum { LIVE_ROWS = 15 };

struct recorder {
    struct course course; /* first, as it is the run's context */
    const struct record_plan *plan;
    struct collector_setup setup;
    struct nurseries nurseries;
    struct output_names names;
    struct live_file file;
};

static void show_live(void *context, struct recording *recording)
{
    const struct course *course = context;
    /* A command that we started shares the terminal. */
    if (!console_is_live() || course->targets.arguments->program)
        return;
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *screen = must_have(open_memstream(&text, &size));
    uint64_t duration = course->targets.arguments->duration_ns,
             elapsed = now_ns() - course->run.opened_at;
    if (duration == FOREVER)
        fprintf(screen, "%.0f s so far; Ctrl-C ends it\n", (double)elapsed / SECOND);
    else
        fprintf(screen, "%.0f s left\n", (double)(duration - MIN(duration, elapsed)) / SECOND);
    error_discard(output_live(recording, screen, LIVE_ROWS, keys_order(), keys_listen()));
    fclose(screen);
    console_show(text);
}

static perch_error *prepare(struct course *course)
{
    struct recorder *recorder = (struct recorder *)course;
    if (recorder->plan->print_instead)
        return NULL;
    recorder->setup.code = known_code_new();
    if (course->targets.arguments->follow && recorder->plan->kind->adopt)
        recorder->setup.nurseries = &recorder->nurseries;
    output_names_claim(&recorder->names, &course->targets);
    perch_error *error = live_file_create(&recorder->file, &course->targets);
    recorder->file.temporary &= !recorder->plan->always_saves;
    return error ? error
                 : writer_start(&recorder->setup.writer, &recorder->file.recording, show_live,
                                course);
}

static perch_error *start(struct run *run, struct member *member)
{
    struct recorder *recorder = run->context;
    const struct collector_setup *setup = second_source_setup(member, &recorder->setup);
    bool is_first = setup == &recorder->setup;
    struct perch_attach_options options =
        console_attach_options(recorder->course.targets.arguments, &member->pid);
    return collector_start(setup, member, &options,
                           is_first ? recorder->course.launch.borrow : NULL);
}

static perch_error *begin(struct course *course)
{
    struct recorder *recorder = (struct recorder *)course;
    const struct arguments *arguments = course->targets.arguments;
    if (course->immediate)
        return NULL;
    size_t count = course->run.count;
    perch_error *error = writer_flush(recorder->setup.writer);
    if (!error)
        say("recording %zu process%s%s", count, count == 1 ? "" : "es",
            arguments->duration_ns == FOREVER && !arguments->program ? "; Ctrl-C ends it" : "");
    return error;
}

static perch_error *check(struct run *run)
{
    const struct recorder *recorder = run->context;
    second_source_serve(recorder->plan->second, run, &recorder->setup);
    return writer_status(recorder->setup.writer);
}

static enum response consider(struct course *course, const struct relative *relative)
{
    const struct collector_setup *setup = &((struct recorder *)course)->setup;
    return setup->kind->consider ? setup->kind->consider(setup, relative) : RESPONSE_START;
}

static uint64_t take_offspring(struct run *run)
{
    const struct collector_setup *setup = &((struct recorder *)run->context)->setup;
    if (writer_is_swamped(setup->writer))
        return DRAIN_INTERVAL;
    return setup->kind->take_offspring ? setup->kind->take_offspring(setup) : SECOND;
}

static void close_offspring(struct course *course)
{
    const struct collector_setup *setup = &((struct recorder *)course)->setup;
    if (setup->kind->close_offspring)
        setup->kind->close_offspring(setup);
}

static void left(struct run *run, struct member *member)
{
    const struct recorder *recorder = run->context;
    if (!second_source_lets_go(recorder->plan->second, member))
        course_member_left(run, member);
    if (member->state && recorder->plan->print_instead) {
        if (recorder->course.targets.count > 1)
            printf("process %d:\n", member->pid);
        recorder->plan->print_instead(member->state, stdout);
    }
    collector_retire(member);
}

static void add_note(void *recording, const char *text)
{
    int64_t first = db_run(recording, "SELECT coalesce(min(id), 0) FROM processes", "");
    if (first)
        recording_add_note(recording, first, text);
}

/* One process's verdict fails the run only if no other's is good, or if exactness was asked for. */
static perch_error *write_results(struct recorder *recorder, struct verdicts verdicts)
{
    const struct arguments *arguments = recorder->course.targets.arguments;
    /* A launcher or a wrapper that lacks the traced function is no news. */
    if (verdicts.any_good && perch_error_code(verdicts.first_bad) == PERCH_ERROR_NOT_FOUND &&
        (!arguments->strict || arguments->follow || arguments->program)) {
        perch_error_free(verdicts.first_bad);
        verdicts.first_bad = NULL;
    }
    if (verdicts.first_bad && verdicts.any_good && !arguments->strict && !recorder->plan->strict) {
        report_error(verdicts.first_bad);
        verdicts.first_bad = NULL;
    }
    verdicts.first_bad =
        error_first(verdicts.first_bad,
                    following_report(&recorder->course, add_note, &recorder->file.recording));
    second_source_own_up(recorder->plan->second, &recorder->file.recording);
    perch_error *error = recording_commit(&recorder->file.recording);
    if (!error)
        error = outputs_write(arguments, &recorder->file.recording, recorder->file.pattern);
    return error_first(error, verdicts.first_bad);
}

static perch_error *finish(struct course *course)
{
    struct recorder *recorder = (struct recorder *)course;
    bool has_data = course->begun && recorder->setup.writer;
    if (recorder->setup.kind->retire_offspring)
        recorder->setup.kind->retire_offspring(&recorder->setup);
    struct verdicts verdicts = writer_finish(recorder->setup.writer);
    known_code_free(recorder->setup.code);
    keys_stop();
    console_show("");
    perch_error *error = has_data ? write_results(recorder, verdicts) : NULL;
    if (!has_data)
        perch_error_free(verdicts.first_bad);
    error =
        error_first(error, live_file_close(&recorder->file, has_data, !error && !course->failed));
    output_names_release(&recorder->names);
    return error;
}

int record(const struct arguments *arguments, const struct record_plan *plan)
{
    static const struct run_steps steps = {.start = start,
                                           .prepare = collector_prepare,
                                           .open = collector_open,
                                           .take = collector_take,
                                           .poll = collector_poll,
                                           .close = collector_close,
                                           .stop = collector_stop,
                                           .left = left,
                                           .tend = take_offspring,
                                           .check = check};
    int status = outputs_check_names(arguments, plan->kind->name);
    if (status != STATUS_DONE)
        return status;
    struct recorder recorder = {.course = {.steps = &steps,
                                           .prepare = prepare,
                                           .begin = begin,
                                           .consider = consider,
                                           .close = close_offspring,
                                           .finish = finish,
                                           .immediate = plan->one_look || plan->print_instead},
                                .plan = plan,
                                .setup = {.kind = plan->kind,
                                          .settings = plan->settings,
                                          .find_tool = find_own_file,
                                          .family = &recorder.course.following.family,
                                          .no_python = arguments->no_python}};
    recorder.file.in_memory = plan->one_look && !arguments->outputs.count;
    return course_run(&recorder.course, arguments);
}
