#include "cli/commands.h"

#include "cli/console.h"

/* Weak, because `perch` and `perch-profile` each link only some of the commands. */
#define COMMAND(name) extern const struct command name##_command __attribute__((weak))
COMMAND(why);
COMMAND(stacks);
COMMAND(wall);
COMMAND(trace);
COMMAND(cpu);
COMMAND(heap);
COMMAND(attach);
COMMAND(detach);
COMMAND(status);
COMMAND(check);
COMMAND(call);
COMMAND(report);
COMMAND(diff);
COMMAND(allow);

static const struct command_entry entries[] = {
    {"why", "TARGETS", "look for 10 s, and say in words what holds the job back", &why_command},
    {"stacks", "TARGETS", "show where every thread is now, and what it waits for", &stacks_command},
    {"wall", "TARGETS [-F HZ]", "show where elapsed time goes, running or waiting", &wall_command},
    {"trace", "TARGETS [-e PATTERN]...", "time library calls", &trace_command},
    {"cpu", "TARGETS [-F HZ]", "show where CPU time goes", &cpu_command},
    {"heap", "TARGETS", "show what allocates, and what is still live", &heap_command},
    {"attach", "TARGETS --tool LIB...", "run a tool of your own, or of ROCm's", &attach_command},
    {"detach", "TARGETS [--tool LIB]", "detach tools, whoever attached them", &detach_command},
    {"status", "TARGETS", "show what is attached, by whom, since when", &status_command},
    {"check", "TARGETS [--tool LIB]", "say whether an attach would work, and if not, why",
     &check_command},
    {"call", "TARGETS [LIB:]FUNCTION [ARG]...", "call a function on a fresh thread", &call_command},
    {"report", "RECORDING... [-o FILE]...", "show, convert or merge recordings", &report_command},
    {"diff", "BEFORE AFTER", "show what changed between two recordings", &diff_command},
    {"allow", "-- COMMAND...", "run a command so that its owner may attach under Yama",
     &allow_command},
};

static const struct command_entry *find_command(const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(entries); i++)
        if (strcmp(entries[i].name, name) == 0)
            return &entries[i];
    return NULL;
}

static void print_overview(FILE *file)
{
    fputs("perch attaches a profiler or another tool to a running process, and lets go again.\n\n"
          "Usage:\n",
          file);
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        fprintf(file, "  perch %-6s %-32s %s\n", entries[i].name, entries[i].synopsis,
                entries[i].summary);
    fputs("\nTARGETS is -p PID[,PID...], with --tree for descendants, or --slurm-job ID.\n"
          "The commands that have -d also take -- COMMAND..., which they start and wait for.\n\n"
          "Exit status: 0 done, 1 failed, 2 wrong usage, 3 refused with the target untouched.\n"
          "See `perch COMMAND --help` and `perch --version`.\n",
          file);
}

static int answer_without_command(const char *word)
{
    if (!word) {
        print_overview(stderr);
        return STATUS_USAGE;
    }
    if (strcmp(word, "--version") == 0 || strcmp(word, "-V") == 0)
        printf("perch %s\n", perch_version());
    else if (strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
        print_overview(stdout);
    else
        return usage_error(NULL, "there is no command '%.200s'", word);
    return STATUS_DONE;
}

static int dispatch(char **argv, int (*elsewhere)(char **argv))
{
    char *only_help[] = {(char[]){"--help"}, NULL};
    char **words = argv + (*argv != NULL);
    int status = arguments_parse_leading(&words);
    if (status != STATUS_DONE)
        return status;
    bool helping = *words && strcmp(*words, "help") == 0;
    const struct command_entry *entry = find_command(words[helping]);
    if (!entry)
        return answer_without_command(*words);
    if (!entry->command)
        return elsewhere(argv);
    const struct arguments *arguments =
        arguments_parse(entry, helping ? only_help : words + 1, &status);
    if (!arguments)
        return status;
    if (!(entry->command->traits & BECOMES_PROGRAM))
        console_open(arguments);
    return entry->command->run(arguments);
}

int commands_main(char **argv, int (*elsewhere)(char **argv))
{
    return console_close(dispatch(argv, elsewhere));
}
