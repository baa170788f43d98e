#include "attach/attachment.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/course.h"

static struct {
    struct words tools, tool_options;
    bool background, load_only, in_place;
} chosen;

static const struct option_entry options[] = {
    {0, "tool", "LIB", WORDS, &chosen.tools, "a tool's shared library; repeatable"},
    {0, "option", "KEY=VALUE", WORDS, &chosen.tool_options, "pass this to the tools; repeatable"},
    {0, "background", NULL, SWITCH, &chosen.background, "leave the tools attached, and exit"},
    {0, "load-only", NULL, SWITCH, &chosen.load_only, "load the library, and call no hook"},
    {0, "in-place", NULL, SWITCH, &chosen.in_place, "load the tool's own file, not a sealed copy"},
    {0},
};

/* A member's state is an array with a handle for each tool. */

static perch_error *detach_all(perch_attachment **attachments)
{
    perch_error *failure = NULL, *end = NULL;
    for (size_t i = chosen.tools.count; i-- > 0;) {
        perch_error *error = attachments[i] ? perch_detach(attachments[i]) : NULL;
        if (is_natural_end(error))
            end = error_first(end, error);
        else
            failure = error_first(failure, error);
        perch_attachment_free(attachments[i]);
        attachments[i] = NULL;
    }
    return error_first(failure, end);
}

static perch_error *start(struct run *run, struct member *member)
{
    const struct course *course = run->context;
    struct perch_attach_options attach =
        console_attach_options(course->targets.arguments, &member->pid);
    attach.flags |= (chosen.background ? PERCH_BACKGROUND : 0) |
                    (chosen.load_only ? PERCH_LOAD_ONLY : 0) |
                    (chosen.in_place ? PERCH_LOAD_IN_PLACE : 0);
    attach.tool_options = chosen.tool_options.items;
    struct attach_extras extras = {.held = course->launch.borrow};
    perch_attachment **attachments = member->state = calloc(chosen.tools.count, sizeof(void *));
    if (!attachments)
        return error_no_memory();
    for (size_t i = 0; i < chosen.tools.count; i++) {
        perch_error *error =
            attach_tool(member->pid, chosen.tools.items[i], &attach, &extras, &attachments[i]);
        if (!error)
            continue;
        error_discard(detach_all(attachments));
        if (i == 0)
            return error;
        /* The earlier tools have run, so this is no longer a refusal. */
        return error_first(error_new(perch_error_code(error), "%s", perch_error_message(error)),
                           error);
    }
    return NULL;
}

static void announce(struct run *run, struct member *member)
{
    (void)run;
    for (size_t tool = 0; tool < chosen.tools.count; tool++) {
        const perch_attachment *attachment = ((perch_attachment **)member->state)[tool];
        say("%s %s in process %d (paused %.2f ms)", chosen.load_only ? "loaded" : "attached",
            file_name(attachment->tool), member->pid, (double)attachment->pause_ns / 1e6);
    }
}

static perch_error *begin(struct course *course)
{
    const struct arguments *arguments = course->targets.arguments;
    if (chosen.background && !chosen.load_only)
        say("`perch detach` detaches it");
    else if (arguments->duration_ns == FOREVER && !course->immediate && !arguments->program)
        say("Ctrl-C detaches");
    return NULL;
}

static perch_error *poll_tools(struct run *run, struct member *member)
{
    perch_attachment **attachments = member->state;
    (void)run;
    perch_error *end = NULL;
    bool any_attached = false;
    for (size_t i = 0; i < chosen.tools.count; i++) {
        perch_error *error = perch_attachment_poll(attachments[i]);
        any_attached |= !error;
        end = error_first(end, error);
    }
    if (!any_attached)
        return end;
    perch_error_free(end);
    return NULL;
}

static perch_error *stop(struct run *run, struct member *member)
{
    const struct course *course = run->context;
    perch_attachment **attachments = member->state;
    if (!course->begun || !chosen.background || chosen.load_only)
        return detach_all(attachments);
    for (size_t i = 0; i < chosen.tools.count; i++)
        perch_attachment_free(attachments[i]);
    return NULL;
}

/* Nothing else tells an idle worker from a child that has yet to exec. */
static enum response consider(struct course *course, const struct relative *relative)
{
    (void)course;
    return relative_has_settled(relative, IDLE_WORKER_AGE) ? RESPONSE_START : RESPONSE_LATER;
}

static void say_note(void *context, const char *text)
{
    (void)context;
    say("%s", text);
}

static perch_error *finish(struct course *course)
{
    return following_report(course, say_note, NULL);
}

static int run_attach(const struct arguments *arguments)
{
    static const struct run_steps steps = {.start = start,
                                           .open = announce,
                                           .poll = poll_tools,
                                           .stop = stop,
                                           .left = course_member_left};
    if (!chosen.tools.count)
        return usage_error(arguments, "name a tool with --tool LIB");
    if (chosen.background && arguments->duration_ns != FOREVER)
        return usage_error(arguments,
                           "a --background tool stays until `perch detach`, so it takes no -d");
    for (size_t i = 0; i < chosen.tool_options.count; i++) {
        const char *option = chosen.tool_options.items[i];
        if (*option == '=' || !strchr(option, '='))
            return usage_error(arguments, "--option needs KEY=VALUE, not '%.200s'", option);
    }
    if (arguments->follow && (chosen.background || chosen.load_only))
        return usage_error(arguments, "--follow needs perch to stay, so it does not go with %s",
                           chosen.background ? "--background" : "--load-only");
    struct course course = {.steps = &steps,
                            .begin = begin,
                            .consider = consider,
                            .finish = finish,
                            .immediate = chosen.background || chosen.load_only};
    return course_run(&course, arguments);
}

const struct command attach_command = {
    .run = run_attach,
    .traits = TAKES_TARGETS | LASTS | ATTACHES,
    .options = options,
    .details = "Example: perch attach -p 1234 --tool ./libmine.so --option level=2 -d 10s",
};
