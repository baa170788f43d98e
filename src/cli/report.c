#include "cli/commands.h"
#include "cli/console.h"
#include "cli/record.h"
#include "cli/selecting.h"
#include "recording/merge.h"

/* One input is open at a time, and the sum goes to a temporary file, so memory stays flat. */
static perch_error *merge_all(struct recording *sum, const struct arguments *arguments)
{
    perch_error *error = recording_create(sum, "", "the merged recordings");
    struct selection all = {.without_events =
                                !outputs_need_events(arguments, true) && !selecting_needs_times()};
    for (size_t i = 0; !error && i < arguments->operands.count; i++) {
        struct recording input;
        error = recording_open(&input, arguments->operands.items[i]);
        if (!error)
            error = recording_merge(sum, &input, &all);
        recording_close(&input);
    }
    return error;
}

static int run_report(const struct arguments *arguments)
{
    if (!arguments->operands.count)
        return usage_error(arguments, "name a recording");
    int status = outputs_check_names(arguments, NULL);
    if (status != STATUS_DONE || (status = selecting_check(arguments)) != STATUS_DONE)
        return status;
    struct recording recording;
    perch_error *error = arguments->operands.count == 1
                             ? recording_open(&recording, arguments->operands.items[0])
                             : merge_all(&recording, arguments);
    if (!error)
        error = selecting_apply(&recording, !outputs_need_events(arguments, true));
    if (!error)
        error = outputs_write(arguments, &recording, NULL);
    recording_close(&recording);
    return report_error(error);
}

const struct command report_command = {
    .run = run_report,
    .traits = TAKES_OPERANDS | PRINTS_JSON | WRITES_STACKS,
    .options = selecting_options,
    .details = "Example: perch report run.*.db -o job.html\n         perch report job.db --rank 2 "
               "--from 90s --to 2m",
};
