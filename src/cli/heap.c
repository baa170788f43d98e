#include "cli/commands.h"
#include "cli/record.h"

int command_heap(const struct arguments *arguments)
{
    if (arguments->exact && arguments->interval)
        return usage_error(arguments,
                           "--exact records every allocation, so it takes no --interval");
    uint64_t interval = arguments->exact      ? 0
                        : arguments->interval ? arguments->interval
                                              : 512 * KIB;
    return record(arguments, &heap_kind, (struct collector_settings){.interval = interval});
}
