#include "wire/trace.h"
#include "cli/commands.h"
#include "cli/record.h"
#include "collect/trace/trace.h"

static struct trace_settings settings;
static struct words chosen_patterns;
static uint64_t slower_than_ns = FOREVER;

static const struct option_entry options[] = {
    {'e', "function", "PATTERN", WORDS, &chosen_patterns,
     "NAME, NAME@LIBRARY or !NAME, with globs; repeatable"},
    {0, "list", NULL, SWITCH, &settings.list, "show what could be traced, and trace nothing"},
    {0, "timeline", NULL, SWITCH, &settings.timeline, "keep every call; implied by -o FILE.json"},
    {0, "slower-than", "TIME", DURATION, &slower_than_ns,
     "keep each slower call with its stack, such as 10ms"},
    {0, "pending", NULL, SWITCH, &settings.allow_unmatched,
     "let a pattern wait for a library that is loaded later"},
    {0, "patch", NULL, SWITCH, &settings.patch,
     "also select functions inside a module, by changing their code"},
    {0},
};

static int run_trace(const struct arguments *arguments)
{
    const struct words *patterns = &chosen_patterns;
    size_t size = 0, inclusions = 0;
    for (size_t i = 0; i < patterns->count; i++) {
        const char *pattern = patterns->items[i];
        if (strchr(pattern, '\n') || strcmp(pattern, "!") == 0 || ends_with(pattern, "@"))
            return usage_error(
                arguments, "'%.200s' is no pattern; write NAME, NAME@LIBRARY or !NAME", pattern);
        size += strlen(pattern) + 1;
        inclusions += *pattern != '!';
    }
    if (patterns->count > TRACE_PATTERNS || size >= TRACE_PATTERN_BYTES)
        return usage_error(arguments, "the limit is %d patterns, of 64 KiB in all; use globs",
                           TRACE_PATTERNS);
    if (settings.patch && !settings.list && !inclusions)
        return usage_error(arguments, "--patch changes only the functions that -e names; "
                                      "--list --patch shows them");
    if (settings.list && arguments->outputs.count)
        return usage_error(arguments, "--list records nothing, so it takes no -o");
    settings.slower_than_ns = slower_than_ns == FOREVER ? 0 : MAX(slower_than_ns, 1);
    settings.patterns = patterns->items;
    settings.timeline |= outputs_need_events(arguments, false);
    /* A new command has yet to load its plug-ins, and a launcher to start its programs. */
    settings.allow_unmatched |= arguments->program || (arguments->follow && !settings.list);
    return record(arguments, &(struct record_plan){.kind = &trace_kind,
                                                   .settings = &settings,
                                                   .print_instead =
                                                       settings.list ? trace_print_catalog : NULL});
}

const struct command trace_command = {
    .run = run_trace,
    .traits = TAKES_TARGETS | LASTS | ATTACHES | WRITES_CALLS | SHOWS_PYTHON,
    .options = options,
    .details = "With no -e, traces every call into a library other than the C and C++ runtimes.\n"
               "Example: perch trace -p 1234 -e 'MPI_*' -e '!MPI_Wtime' -d 10s -o calls.html",
};
