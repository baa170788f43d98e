#include "cli/commands.h"
#include "cli/console.h"
#include "cli/targets.h"

static perch_error *check(const struct targets *targets, struct member *member)
{
    const struct words *tools = &targets->arguments->tools;
    struct perch_attach_options options = console_attach_options(targets->arguments, &member->pid);
    perch_error *error = tools->count ? NULL : perch_check(member->pid, NULL, &options);
    for (size_t i = 0; !error && i < tools->count; i++)
        error = perch_check(member->pid, tools->items[i], &options);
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

int command_check(const struct arguments *arguments)
{
    return targets_query(arguments, &(struct query){.step = check, .print = print_verdict});
}
