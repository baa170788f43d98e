#include "cli/commands.h"
#include "cli/record.h"
#include "collect/heap.h"
#include "collect/wall/wall.h"

/* The heap tool, if it is needed, joins after the first third of the window. */
enum { FREQUENCY = 99, READINGS_PER_WINDOW = 72 };

static bool read_only;

static const struct option_entry options[] = {
    {0, "read-only", NULL, SWITCH, &read_only, "load nothing, not even if memory grows"},
    {0},
};

static int run_why(const struct arguments *given)
{
    struct arguments arguments = *given;
    arguments.follow = true;
    uint64_t interval = arguments.duration_ns / READINGS_PER_WINDOW;
    struct wall_settings settings = {.cpu = {.frequency = FREQUENCY, .engine = "perf"},
                                     .gauge_interval = MAX(interval, 10 * MILLISECOND)};
    struct second_source heap = {.kind = &heap_kind,
                                 .settings = &(struct heap_settings){.interval = 128 * KIB},
                                 .wanted = &settings.growing};
    int status = record(&arguments, &(struct record_plan){.kind = &why_kind,
                                                          .settings = &settings,
                                                          .second = read_only ? NULL : &heap,
                                                          .always_saves = true});
    second_source_free(&heap);
    observatory_free(&settings.observatory);
    pid_list_free(&settings.growing);
    return status;
}

const struct command why_command = {
    .run = run_why,
    .traits = TAKES_TARGETS | LASTS | ATTACHES | PRINTS_JSON | WRITES_STACKS | SHOWS_PYTHON,
    .options = options,
    .duration = "10s",
    .details = "It takes in all descendants, also without -f, and always saves the recording.\n"
               "Example: perch why -p 1234",
};
