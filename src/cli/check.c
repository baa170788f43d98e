#include "cli/commands.h"
#include "cli/console.h"
#include "cli/targets.h"

static struct {
    struct words tools;
    bool load_only, in_place;
} chosen;

static const struct option_entry options[] = {
    {0, "tool", "LIB", WORDS, &chosen.tools, "also check that this tool suits; repeatable"},
    {0, "load-only", NULL, SWITCH, &chosen.load_only, "load the library, and call no hook"},
    {0, "in-place", NULL, SWITCH, &chosen.in_place, "load the tool's own file, not a sealed copy"},
    {0},
};

static perch_error *check(const struct targets *targets, struct member *member)
{
    const struct words *tools = &chosen.tools;
    struct perch_attach_options attach = console_attach_options(targets->arguments, &member->pid);
    attach.flags |=
        (chosen.load_only ? PERCH_LOAD_ONLY : 0) | (chosen.in_place ? PERCH_LOAD_IN_PLACE : 0);
    perch_error *error = tools->count ? NULL : perch_check(member->pid, NULL, &attach);
    for (size_t i = 0; !error && i < tools->count; i++)
        error = perch_check(member->pid, tools->items[i], &attach);
    return error;
}

static void print_verdict(const struct targets *targets, const struct member *member)
{
    (void)targets;
    if (member->error)
        printf("%d: cannot attach: %s\n", member->pid, perch_error_message(member->error));
    else
        printf("%d: ok, an attach would work\n", member->pid);
}

static int run_check(const struct arguments *arguments)
{
    return targets_query(
        arguments,
        &(struct query){.step = check, .print = print_verdict, .errors_are_results = true});
}

const struct command check_command = {
    .run = run_check,
    .traits = TAKES_TARGETS | ATTACHES | PRINTS_JSON,
    .options = options,
    .details = "Loads nothing, and stops one thread at a time for a moment.",
};
