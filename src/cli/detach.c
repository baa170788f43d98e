#include "cli/commands.h"
#include "cli/console.h"
#include "cli/targets.h"
#include "session/patch_areas.h"

static struct words tools;

static const struct option_entry options[] = {
    {0, "tool", "LIB", WORDS, &tools, "only this tool, by path or file name; repeatable"},
    {0},
};

/* The file may have been rebuilt or removed since, so its name is all there is to go by. */
static bool is_named(const char *attached, const char *name)
{
    char path[PATH_MAX];
    if (!strchr(name, '/'))
        return strcmp(file_name(attached), name) == 0;
    if (strcmp(attached, name) == 0)
        return true;
    return realpath(name, path) ? strcmp(attached, path) == 0
                                : strcmp(file_name(attached), file_name(name)) == 0;
}

static bool is_selected(const char *attached)
{
    for (size_t i = 0; i < tools.count; i++)
        if (is_named(attached, tools.items[i]))
            return true;
    return !tools.count;
}

static perch_error *restore_code(pid_t pid, size_t *count)
{
    struct process process;
    perch_error *error = process_open(&process, pid);
    if (error)
        return error;
    error = patches_restore_abandoned(&process, count);
    if (!error && *count)
        say("restored %zu patched function%s in process %d", *count, *count == 1 ? "" : "s", pid);
    process_close(&process);
    return error;
}

static perch_error *detach_tools(const struct targets *targets, struct member *member)
{
    struct perch_attach_options attach = console_attach_options(targets->arguments, &member->pid);
    AUTO_FREE perch_attachment **attachments = NULL;
    size_t count = 0, selected = 0;
    perch_error *error = perch_find_attachments(member->pid, &attach, &attachments, &count);
    for (size_t i = 0; i < count; i++) {
        const char *tool = perch_attachment_get_info(attachments[i])->tool;
        if (is_selected(tool)) {
            perch_error *failure = perch_detach(attachments[i]);
            if (!failure)
                say("detached %s from process %d", file_name(tool), member->pid);
            error = error_first(error, failure);
            selected++;
        }
        perch_attachment_free(attachments[i]);
    }
    size_t restored = 0;
    if (!error)
        error = restore_code(member->pid, &restored);
    if (error || selected || restored)
        return error;
    return error_as_refusal(
        error_new(PERCH_ERROR_NOT_FOUND, "%s is attached to process %d; see `perch status -p %d`",
                  tools.count ? "no such tool" : "no tool", member->pid, member->pid));
}

static void print_nothing(const struct targets *targets, const struct member *member)
{
    (void)targets, (void)member;
}

static int run_detach(const struct arguments *arguments)
{
    return targets_query(arguments, &(struct query){.step = detach_tools, .print = print_nothing});
}

const struct command detach_command = {
    .run = run_detach,
    .traits = TAKES_TARGETS,
    .options = options,
    .details =
        "With no --tool, detaches every tool. Also restores code that a killed perch left patched.",
};
