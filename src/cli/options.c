#include "cli/options.h"

#define AT(member) offsetof(struct arguments, member)
#define ABOUT_OUTPUTS "; repeatable;\n%p, %h and %r are the pid, host and rank"

const struct option_entry option_table[] = {
    {'p', "pid", "PID[,PID...]", PIDS, AT(pids), FOR_TARGETS, "the processes; repeatable"},
    {0, "tree", NULL, SWITCH, AT(tree), FOR_TARGETS, "also their present descendants"},
    {0, "slurm-job", "ID", TEXT, AT(slurm_job), FOR_TARGETS,
     "this node's processes of a Slurm job"},
    {0, "strict", NULL, SWITCH, AT(strict), FOR_TARGETS, "fail if any process has to be skipped"},
    {'e', "function", "PATTERN", WORDS, AT(patterns), FOR(TRACE),
     "NAME, NAME@LIBRARY or !NAME, with globs; repeatable"},
    {0, "list", NULL, SWITCH, AT(list), FOR(TRACE), "show what could be traced, and trace nothing"},
    {0, "timeline", NULL, SWITCH, AT(timeline), FOR(TRACE),
     "keep every call; implied by -o FILE.json"},
    {0, "pending", NULL, SWITCH, AT(pending), FOR(TRACE),
     "let a pattern wait for a library that is loaded later"},
    {'F', "frequency", "HZ", NUMBER, AT(frequency), FOR(CPU),
     "samples per CPU second (default 99)"},
    {0, "engine", "perf|timer", TEXT, AT(engine), FOR(CPU),
     "how to sample (default: perf if allowed)"},
    {0, "interval", "SIZE", SIZE, AT(interval), FOR(HEAP),
     "mean bytes between samples (default 512KiB)"},
    {0, "exact", NULL, SWITCH, AT(exact), FOR(HEAP), "record every allocation"},
    {0, "tool", "LIB", WORDS, AT(tools), FOR(ATTACH), "a tool's shared library; repeatable"},
    {0, "tool", "LIB", WORDS, AT(tools), FOR(DETACH),
     "only this tool, by path or file name; repeatable"},
    {0, "tool", "LIB", WORDS, AT(tools), FOR(CHECK), "also check that this tool suits; repeatable"},
    {0, "option", "KEY=VALUE", WORDS, AT(tool_options), FOR(ATTACH),
     "pass this to the tools; repeatable"},
    {0, "background", NULL, SWITCH, AT(background), FOR(ATTACH),
     "leave the tools attached, and exit"},
    {0, "load-only", NULL, SWITCH, AT(load_only), FOR(ATTACH) | FOR(CHECK),
     "load the library, and call no hook"},
    {0, "in-place", NULL, SWITCH, AT(in_place), FOR(ATTACH) | FOR(CHECK),
     "load the tool's own file, not a sealed copy"},
    {'d', "duration", "TIME", DURATION, AT(duration_ns), FOR_LAUNCHERS,
     "such as 500ms, 10s, 2m or 0 (default: until Ctrl-C)"},
    {'o', "output", "FILE", WORDS, AT(outputs), FOR(TRACE), ".db .html .csv .json" ABOUT_OUTPUTS},
    {'o', "output", "FILE", WORDS, AT(outputs), FOR(CPU) | FOR(HEAP) | FOR(REPORT),
     ".db .html .csv .json .folded .pb.gz" ABOUT_OUTPUTS},
    {0, "json", NULL, SWITCH, AT(json), FOR(STATUS) | FOR(CHECK) | FOR(CALL), "print JSON"},
    {0, "timeout", "TIME", DURATION, AT(timeout_ns), FOR_TARGETS,
     "bound each wait (default 10s a step, 30m a hook)"},
    {0, "allow-seccomp", NULL, SWITCH, AT(allow_seccomp), FOR_LAUNCHERS | FOR(CHECK) | FOR(CALL),
     "go on when the target's seccomp filter cannot be read"},
    {'v', "verbose", NULL, COUNTER, AT(verbosity), FOR_TARGETS | FOR(REPORT),
     "say more; -vv for debugging"},
    {'q', "quiet", NULL, SWITCH, AT(quiet), FOR_TARGETS | FOR(REPORT),
     "print only results and errors"},
    {'h', "help", NULL, SWITCH, AT(help), ~0U, "show this help"},
    {0},
};

const struct command commands[] = {
    [TRACE] = {"trace", "TARGETS [-e PATTERN]...", "time library calls",
               "With no -e, traces every call into a library other than the C and C++ runtimes.\n"
               "Example: perch trace -p 1234 -e 'MPI_*' -e '!MPI_Wtime' -d 10s -o calls.html"},
    [CPU] = {"cpu", "TARGETS [-F HZ]", "show where CPU time goes",
             "Example: perch cpu -p 1234 -d 30s -o cpu.html"},
    [HEAP] = {"heap", "TARGETS", "show what allocates, and what is still live",
              "Only blocks that are allocated while perch is attached are seen.\n"
              "Example: perch heap -p 1234 -d 5m -o heap.html"},
    [ATTACH] = {"attach", "TARGETS --tool LIB...", "run a tool of your own, or of ROCm's",
                "Example: perch attach -p 1234 --tool ./libmine.so --option level=2 -d 10s"},
    [DETACH] = {"detach", "TARGETS [--tool LIB]", "detach tools, whoever attached them",
                "With no --tool, detaches every tool."},
    [STATUS] = {"status", "TARGETS", "show what is attached, by whom, since when",
                "Shows a background tool's latest messages too, and with -v those of any tool."},
    [CHECK] = {"check", "TARGETS [--tool LIB]", "say whether an attach would work, and if not, why",
               "Loads nothing, and stops one thread at a time for a moment."},
    [CALL] =
        {"call", "TARGETS [LIB:]FUNCTION [ARG]...", "call a function on a fresh thread",
         "Each of up to six ARGs is an integer, or else a string; write str:42 for the string 42.\n"
         "Example: perch call -p 1234 malloc_trim 0"},
    [REPORT] = {"report", "RECORDING... [-o FILE]...", "show, convert or merge recordings",
                "Example: perch report run.*.db -o job.html"},
    [ALLOW] =
        {"allow", "-- COMMAND...", "run a command so that its owner may attach under Yama",
         "Lets every process that passes the kernel's other checks (the same user) debug COMMAND.\n"
         "Children do not inherit this, so put it inside the launcher: mpirun perch allow -- app"},
};

void help_print_overview(FILE *file)
{
    fputs("perch attaches a profiler or another tool to a running process, and lets go again.\n\n"
          "Usage:\n",
          file);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(file, "  perch %-6s %-32s %s\n", commands[i].name, commands[i].synopsis,
                commands[i].summary);
    fputs("\nTARGETS is -p PID[,PID...], with --tree for descendants, or --slurm-job ID.\n"
          "trace, cpu, heap and attach also take -- COMMAND..., which they start and wait for.\n\n"
          "Exit status: 0 done, 1 failed, 2 wrong usage, 3 refused with the target untouched.\n"
          "See `perch COMMAND --help` and `perch --version`.\n",
          file);
}

static void print_option(const struct option_entry *option)
{
    enum { COLUMN = 30 };
    int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
    width += printf("--%s %s", option->name, option->value_name ? option->value_name : "");
    for (const char *line = option->help; *line; width = 0) {
        int length = (int)strcspn(line, "\n");
        printf("%*s%.*s\n", COLUMN - width, "", length, line);
        line += length + (line[length] != '\0');
    }
}

void help_print_command(enum command_id id)
{
    const struct command *command = &commands[id];
    printf("perch %s: %s\n\nUsage: perch %s %s\n", command->name, command->summary, command->name,
           command->synopsis);
    if (FOR(id) & FOR_TARGETS)
        printf("TARGETS is -p PID or --slurm-job ID%s.\n",
               FOR(id) & FOR_LAUNCHERS ? ", or, at the end, -- COMMAND..." : "");
    puts("\nOptions:");
    for (const struct option_entry *option = option_table; option->name; option++)
        if (option->commands & FOR(id))
            print_option(option);
    printf("\n%s\n", command->details);
}
