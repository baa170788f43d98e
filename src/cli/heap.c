#include "collect/heap.h"
#include "cli/commands.h"
#include "cli/record.h"

static struct heap_settings settings;
static bool exact;

static const struct option_entry options[] = {
    {0, "interval", "SIZE", SIZE, &settings.interval,
     "mean bytes between samples (default 512KiB)"},
    {0, "exact", NULL, SWITCH, &exact, "record every allocation"},
    {0, "patch", NULL, SWITCH, &settings.patch,
     "also see an allocator inside the program, by changing its code"},
    {0},
};

static int run_heap(const struct arguments *arguments)
{
    if (exact && settings.interval)
        return usage_error(arguments,
                           "--exact records every allocation, so it takes no --interval");
    if (!exact && !settings.interval)
        settings.interval = 512 * KIB;
    struct record_plan plan = {.kind = &heap_kind, .settings = &settings, .strict = exact};
    return record(arguments, &plan);
}

const struct command heap_command = {
    .run = run_heap,
    .traits = TAKES_TARGETS | LASTS | ATTACHES | WRITES_STACKS | SHOWS_PYTHON,
    .options = options,
    .details = "Only blocks that are allocated while perch is attached are seen.\n"
               "Example: perch heap -p 1234 -d 5m -o heap.html",
};
