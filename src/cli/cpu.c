#include "collect/cpu.h"
#include "cli/commands.h"
#include "cli/record.h"

/* An odd rate does not fall into step with a program's own timers. */
enum { DEFAULT_FREQUENCY = 99, HIGHEST_FREQUENCY = 10000 };

static struct cpu_settings settings = {.frequency = DEFAULT_FREQUENCY};

static const struct option_entry options[] = {
    {'F', "frequency", "HZ", NUMBER, &settings.frequency, "samples per CPU second (default 99)"},
    {0, "engine", "perf|timer", TEXT, &settings.engine,
     "default: timer for Python, else perf if allowed"},
    {0},
};

static int run_cpu(const struct arguments *arguments)
{
    const char *engine = settings.engine;
    if (engine && strcmp(engine, "perf") != 0 && strcmp(engine, "timer") != 0)
        return usage_error(arguments, "--engine is perf or timer, not '%.200s'", engine);
    if (settings.frequency > HIGHEST_FREQUENCY)
        return usage_error(arguments, "-F can be at most %d", HIGHEST_FREQUENCY);
    settings.rings.follows = arguments->follow;
    settings.rings.lineage = &settings.lineage;
    return record(arguments, &(struct record_plan){.kind = &cpu_kind, .settings = &settings});
}

const struct command cpu_command = {
    .run = run_cpu,
    .traits = TAKES_TARGETS | LASTS | ATTACHES | WRITES_STACKS | SHOWS_PYTHON,
    .options = options,
    .details = "Example: perch cpu -p 1234 -d 30s -o cpu.html",
};
