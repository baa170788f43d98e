#include "collect/wall/wall.h"
#include "cli/commands.h"
#include "cli/record.h"

enum { DEFAULT_FREQUENCY = 99, HIGHEST_FREQUENCY = 10000 };

static struct wall_settings settings = {.cpu.frequency = DEFAULT_FREQUENCY};

static const struct option_entry options[] = {
    {'F', "frequency", "HZ", NUMBER, &settings.cpu.frequency,
     "looks at each thread per second (default 99)"},
    {0, "engine", "perf|ptrace|timer", TEXT, &settings.cpu.engine,
     "how to sample running threads (default: perf, else ptrace)"},
    {0},
};

static int run_wall(const struct arguments *arguments)
{
    settings.engine_is_chosen = settings.cpu.engine;
    const char *engine = settings.cpu.engine = settings.cpu.engine ? settings.cpu.engine : "perf";
    if (strcmp(engine, "perf") != 0 && strcmp(engine, "ptrace") != 0 &&
        strcmp(engine, "timer") != 0)
        return usage_error(arguments, "--engine is perf, ptrace or timer, not '%.200s'", engine);
    if (settings.cpu.frequency > HIGHEST_FREQUENCY)
        return usage_error(arguments, "-F can be at most %d", HIGHEST_FREQUENCY);
    int status =
        record(arguments, &(struct record_plan){.kind = &wall_kind, .settings = &settings});
    observatory_free(&settings.observatory);
    return status;
}

const struct command wall_command = {
    .run = run_wall,
    .traits = TAKES_TARGETS | LASTS | ATTACHES | WRITES_STACKS | SHOWS_PYTHON,
    .options = options,
    .details = "Example: perch wall -p 1234 -d 10s -o wall.html",
};
