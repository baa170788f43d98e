#include "wire/trace.h"
#include "cli/commands.h"
#include "cli/record.h"

int command_trace(const struct arguments *arguments)
{
    const struct words *patterns = &arguments->patterns;
    size_t size = 0;
    for (size_t i = 0; i < patterns->count; i++) {
        const char *pattern = patterns->items[i];
        if (strchr(pattern, '\n') || strcmp(pattern, "!") == 0 || ends_with(pattern, "@"))
            return usage_error(
                arguments, "'%.200s' is no pattern; write NAME, NAME@LIBRARY or !NAME", pattern);
        size += strlen(pattern) + 1;
    }
    if (patterns->count > TRACE_PATTERNS || size >= TRACE_PATTERN_BYTES)
        return usage_error(arguments, "the limit is %d patterns, of 64 KiB in all; use globs",
                           TRACE_PATTERNS);
    if (arguments->list && arguments->outputs.count)
        return usage_error(arguments, "--list records nothing, so it takes no -o");
    return record(arguments, &trace_kind,
                  (struct collector_settings){
                      .patterns = patterns->items,
                      .list = arguments->list,
                      .timeline = arguments->timeline || outputs_need_events(arguments, false),
                      /* A new command has yet to load its plug-ins and extension modules. */
                      .allow_unmatched = arguments->pending || arguments->program,
                  });
}
