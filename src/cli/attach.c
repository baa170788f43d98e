#include "attach/attachment.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/course.h"

/* A member's state is an array with a handle for each tool. */

static perch_error *detach_all(const struct arguments *arguments, perch_attachment **attachments)
{
    perch_error *failure = NULL, *end = NULL;
    for (size_t i = arguments->tools.count; i-- > 0;) {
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
    const struct arguments *arguments = run->targets.arguments;
    struct perch_attach_options options = console_attach_options(arguments, &member->pid);
    struct attach_extras extras = {.held = run->launch.borrow};
    perch_attachment **attachments = member->state = calloc(arguments->tools.count, sizeof(void *));
    if (!attachments)
        return error_no_memory();
    for (size_t i = 0; i < arguments->tools.count; i++) {
        perch_error *error =
            attach_tool(member->pid, arguments->tools.items[i], &options, &extras, &attachments[i]);
        if (!error)
            continue;
        error_discard(detach_all(arguments, attachments));
        if (i == 0)
            return error;
        /* The earlier tools have run, so this is no longer a refusal. */
        return error_first(error_new(perch_error_code(error), "%s", perch_error_message(error)),
                           error);
    }
    return NULL;
}

static perch_error *begin(struct run *run)
{
    const struct arguments *arguments = run->targets.arguments;
    for (size_t i = 0; i < run->targets.count; i++) {
        const struct member *member = &run->targets.members[i];
        for (size_t tool = 0; member->active && tool < arguments->tools.count; tool++) {
            const perch_attachment *attachment = ((perch_attachment **)member->state)[tool];
            say("%s %s in process %d (paused %.2f ms)",
                arguments->load_only ? "loaded" : "attached", file_name(attachment->tool),
                member->pid, (double)attachment->pause_ns / 1e6);
        }
    }
    if (arguments->background && !arguments->load_only)
        say("`perch detach` detaches it");
    else if (arguments->duration_ns == FOREVER && !run->immediate && !arguments->program)
        say("Ctrl-C detaches");
    return NULL;
}

static perch_error *poll_tools(struct run *run, struct member *member)
{
    perch_attachment **attachments = member->state;
    perch_error *end = NULL;
    bool any_attached = false;
    for (size_t i = 0; i < run->targets.arguments->tools.count; i++) {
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
    const struct arguments *arguments = run->targets.arguments;
    perch_attachment **attachments = member->state;
    if (!run->begun || !arguments->background || arguments->load_only)
        return detach_all(arguments, attachments);
    for (size_t i = 0; i < arguments->tools.count; i++)
        perch_attachment_free(attachments[i]);
    return NULL;
}

int command_attach(const struct arguments *arguments)
{
    static const struct run_steps steps = {
        .start = start, .begin = begin, .poll = poll_tools, .stop = stop};
    if (!arguments->tools.count)
        return usage_error(arguments, "name a tool with --tool LIB");
    if (arguments->background && arguments->duration_ns != FOREVER)
        return usage_error(arguments,
                           "a --background tool stays until `perch detach`, so it takes no -d");
    for (size_t i = 0; i < arguments->tool_options.count; i++) {
        const char *option = arguments->tool_options.items[i];
        if (*option == '=' || !strchr(option, '='))
            return usage_error(arguments, "--option needs KEY=VALUE, not '%.200s'", option);
    }
    struct run run = {.steps = &steps,
                      .tick_ns = SECOND / 2,
                      .immediate = arguments->background || arguments->load_only};
    return run_command(&run, arguments);
}
