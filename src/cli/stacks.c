#include "cli/commands.h"
#include "cli/record.h"
#include "collect/wall/wall.h"

static int run_stacks(const struct arguments *arguments)
{
    struct observatory observatory = {0};
    int status = record(
        arguments,
        &(struct record_plan){.kind = &stacks_kind, .settings = &observatory, .one_look = true});
    observatory_free(&observatory);
    return status;
}

const struct command stacks_command = {
    .run = run_stacks,
    .traits = TAKES_TARGETS | PRINTS_JSON | WRITES_STACKS | SHOWS_PYTHON,
    .details = "Example: perch stacks -p 1234 --tree",
};
