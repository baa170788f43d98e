#include "cli/commands.h"
#include "cli/console.h"
#include "cli/selecting.h"
#include "report/output.h"

static perch_error *open_side(struct recording *recording, const char *path)
{
    perch_error *error = recording_open(recording, path);
    return error ? error : selecting_apply(recording, true);
}

static int run_diff(const struct arguments *arguments)
{
    if (arguments->operands.count != 2)
        return usage_error(arguments, "name two recordings, BEFORE and AFTER");
    for (size_t i = 0; i < arguments->outputs.count; i++)
        if (format_of(arguments->outputs.items[i]) != FORMAT_HTML)
            return usage_error(arguments, "cannot write %.200s: its extension must be .html",
                               arguments->outputs.items[i]);
    int status = selecting_check(arguments);
    if (status != STATUS_DONE)
        return status;
    struct recording before = {0}, after = {0};
    perch_error *error = open_side(&before, arguments->operands.items[0]);
    if (!error)
        error = open_side(&after, arguments->operands.items[1]);
    if (!error)
        error = output_diff(&before, &after, stdout, arguments->verbosity);
    fflush(stdout);
    for (size_t i = 0; !error && i < arguments->outputs.count; i++)
        if (!(error = output_diff_page(&before, &after, arguments->outputs.items[i])))
            say("wrote %s", arguments->outputs.items[i]);
    recording_close(&before);
    recording_close(&after);
    return report_error(error);
}

const struct command diff_command = {
    .run = run_diff,
    .traits = TAKES_OPERANDS | WRITES_PAGE,
    .options = selecting_options,
    .details = "Amounts are per second of recording. A selection applies to each recording, from\n"
               "its own start.\n\nExample: perch diff old.db new.db --rank 0 -o changes.html",
};
