#include "cli/commands.h"
#include "cli/record.h"

/* An odd rate does not fall into step with a program's own timers. */
enum { DEFAULT_FREQUENCY = 99, HIGHEST_FREQUENCY = 10000 };

int command_cpu(const struct arguments *arguments)
{
    const char *engine = arguments->engine;
    if (engine && strcmp(engine, "perf") != 0 && strcmp(engine, "timer") != 0)
        return usage_error(arguments, "--engine is perf or timer, not '%.200s'", engine);
    if (arguments->frequency > HIGHEST_FREQUENCY)
        return usage_error(arguments, "-F can be at most %d", HIGHEST_FREQUENCY);
    uint64_t frequency = arguments->frequency ? arguments->frequency : DEFAULT_FREQUENCY;
    return record(arguments, &cpu_kind,
                  (struct collector_settings){.frequency = frequency, .engine = engine});
}
