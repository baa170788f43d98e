#include "cli/console.h"
#include "cli/record.h"
#include "diagnose/diagnose.h"
#include "report/output.h"
#include "report/report.h"

int outputs_check_names(const struct arguments *arguments, const char *kind)
{
    for (size_t i = 0; i < arguments->outputs.count; i++) {
        const char *obstacle = output_obstacle(arguments->outputs.items[i], kind);
        if (obstacle)
            return usage_error(arguments, "cannot write %.200s: %s", arguments->outputs.items[i],
                               obstacle);
    }
    return STATUS_DONE;
}

bool outputs_need_events(const struct arguments *arguments, bool counting_recordings)
{
    for (size_t i = 0; i < arguments->outputs.count; i++) {
        enum format format = format_of(arguments->outputs.items[i]);
        if (format == FORMAT_JSON || (counting_recordings && format_has_times(format)))
            return true;
    }
    return false;
}

static void announce(const char *path)
{
    say("wrote %s", path);
}

static perch_error *print_json(struct recording *recording)
{
    if (can_diagnose(recording))
        return output_view(recording, stdout, write_findings_json);
    if (db_run(recording, "SELECT count(*) FROM processes WHERE kind = 'stacks'", ""))
        return output_view(recording, stdout, write_places_json);
    return error_new(PERCH_ERROR_ARGUMENT, "--json needs a recording of why, wall or stacks; for "
                                           "others, use -o FILE.json");
}

perch_error *outputs_write(const struct arguments *arguments, struct recording *recording,
                           const char *skipped)
{
    bool findings_only = strcmp(arguments->name, "why") == 0 && !arguments->verbosity;
    perch_error *error = arguments->json ? print_json(recording)
                         : findings_only ? output_findings(recording, stdout)
                                         : output_report(recording, stdout, arguments->verbosity);
    fflush(stdout);
    bool lacks_heap = false;
    for (size_t i = 0; i < arguments->outputs.count; i++) {
        const char *pattern = arguments->outputs.items[i];
        if (skipped && strcmp(pattern, skipped) == 0)
            continue;
        error = error_first(error, output_write(recording, pattern, announce));
        lacks_heap |= output_leaves_out_heap(recording, pattern);
    }
    if (lacks_heap && !error)
        say("that is the threads' time; `perch report --kind heap -o FILE` writes the allocations");
    return error;
}
