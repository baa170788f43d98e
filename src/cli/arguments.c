#include "cli/arguments.h"

#include "base/text.h"
#include "base/wait.h"
#include "cli/commands.h"

#include <ctype.h>
#include <stdarg.h>

#define ABOUT_OUTPUTS "; repeatable;\n%p, %h and %r are the pid, host and rank"

static struct arguments parsed = {.duration_ns = FOREVER, .timeout_ns = FOREVER};

/* In the help, a command's own options follow these first ones, which name the targets. */
enum { TARGET_OPTIONS = 5 };

static const struct {
    unsigned traits; /* a command with any of these takes it */
    struct option_entry entry;
} shared_options[] = {
    {TAKES_TARGETS, {'p', "pid", "PID[,PID...]", PIDS, &parsed.pids, "the processes; repeatable"}},
    {TAKES_TARGETS, {0, "tree", NULL, SWITCH, &parsed.tree, "also their present descendants"}},
    {LASTS, {'f', "follow", NULL, SWITCH, &parsed.follow, "--tree, and also children born later"}},
    {TAKES_TARGETS,
     {0, "slurm-job", "ID", TEXT, &parsed.slurm_job, "this node's processes of a Slurm job"}},
    {TAKES_TARGETS,
     {0, "strict", NULL, SWITCH, &parsed.strict, "fail if any process has to be skipped"}},
    {LASTS,
     {'d', "duration", "TIME", DURATION, &parsed.duration_ns, "such as 500ms, 10s, 2m or 0"}},
    {WRITES_STACKS,
     {'o', "output", "FILE", WORDS, &parsed.outputs,
      ".db .html .csv .json .folded .pb.gz" ABOUT_OUTPUTS}},
    {WRITES_CALLS,
     {'o', "output", "FILE", WORDS, &parsed.outputs, ".db .html .csv .json" ABOUT_OUTPUTS}},
    {WRITES_PAGE, {'o', "output", "FILE", WORDS, &parsed.outputs, "also write a page, as .html"}},
    {SHOWS_PYTHON,
     {0, "no-python", NULL, SWITCH, &parsed.no_python, "treat an interpreter as a native program"}},
    {PRINTS_JSON, {0, "json", NULL, SWITCH, &parsed.json, "print JSON"}},
    {TAKES_TARGETS,
     {0, "timeout", "TIME", DURATION, &parsed.timeout_ns,
      "bound each wait (default 10s a step, 30m a hook)"}},
    {ATTACHES,
     {0, "allow-seccomp", NULL, SWITCH, &parsed.allow_seccomp,
      "go on when the target's seccomp filter cannot be read"}},
    {TAKES_TARGETS | TAKES_OPERANDS,
     {'v', "verbose", NULL, COUNTER, &parsed.verbosity, "say more; -vv for debugging"}},
    {TAKES_TARGETS | TAKES_OPERANDS,
     {'q', "quiet", NULL, SWITCH, &parsed.quiet, "print only results and errors"}},
    {~0U, {'h', "help", NULL, SWITCH, &parsed.help, "show this help"}},
};

int usage_error(const struct arguments *arguments, const char *format, ...)
{
    char text[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    const char *name = arguments ? arguments->name : NULL;
    fprintf(stderr, "perch: %s; see `perch %s%s--help`\n", text_clean(text), name ? name : "",
            name ? " " : "");
    return STATUS_USAGE;
}

/* The command's options in the order of its help, and then NULL. */
static const struct option_entry *nth_option(const struct command *command, size_t index)
{
    for (size_t i = 0; i < COUNT_OF(shared_options); i++) {
        const struct option_entry *own = i == TARGET_OPTIONS ? command->options : NULL;
        for (; own && own->name; own++)
            if (index-- == 0)
                return own;
        if (shared_options[i].traits & command->traits && index-- == 0)
            return &shared_options[i].entry;
    }
    return NULL;
}

static const struct option_entry *find_option(const char *name, size_t length, bool is_long)
{
    const struct option_entry *option;
    for (size_t i = 0; (option = nth_option(parsed.command, i)); i++)
        if (is_long ? strlen(option->name) == length && starts_with(name, option->name)
                    : option->letter == *name)
            break;
    return option;
}

/* As in `-p $(pidof app)`. A command with operands could not tell them from pids. */
static bool is_further_pid(const char *word)
{
    return word && isdigit((unsigned char)*word) && !word[strspn(word, "0123456789,")] &&
           !(parsed.command->traits & TAKES_OPERANDS);
}

/* Takes the option at `**next` with its value, or a run of letters such as -vv. */
static int take_option(char ***next)
{
    const char *word = *(*next)++;
    bool is_long = word[1] == '-';
    for (const char *name = word + 1 + is_long; *name;) {
        size_t length = is_long ? strcspn(name, "=") : 1;
        const struct option_entry *option = find_option(name, length, is_long);
        if (!option)
            return usage_error(&parsed, "there is no option %s%.*s", is_long ? "--" : "-",
                               (int)length, name);
        name += length;
        if (!option->value_name && is_long && *name)
            return usage_error(&parsed, "--%s takes no value", option->name);
        const char *value = "";
        if (option->value_name && !*name && !**next)
            return usage_error(&parsed, "%s needs a value, %s", word, option->value_name);
        if (option->value_name) {
            value = *name ? name + is_long : *(*next)++;
            name = "";
        }
        const char *wanted = option_store(option, value);
        while (!wanted && option->kind == PIDS && is_further_pid(**next))
            wanted = option_store(option, value = *(*next)++);
        if (wanted)
            return usage_error(&parsed, "--%s needs %s, not '%.200s'", option->name, wanted, value);
    }
    return STATUS_DONE;
}

static int take_words(char **next)
{
    unsigned traits = parsed.command->traits;
    bool literal = false;
    while (*next) {
        const char *word = *next;
        bool is_option = !literal && word[0] == '-' && word[1] && !isdigit((unsigned char)word[1]);
        bool is_divider = is_option && strcmp(word, "--") == 0;
        if ((is_divider && traits & (LASTS | BECOMES_PROGRAM)) ||
            (!is_option && traits & BECOMES_PROGRAM)) {
            parsed.program = next + is_divider;
            return *parsed.program ? STATUS_DONE : usage_error(&parsed, "-- needs a command");
        }
        if (is_divider) {
            literal = true;
            next++;
        } else if (is_option ? take_option(&next) != STATUS_DONE
                             : !words_add(&parsed.operands, *next++)) {
            return STATUS_USAGE;
        }
    }
    return STATUS_DONE;
}

static int check_targets(const struct arguments *arguments)
{
    unsigned traits = arguments->command->traits;
    if (arguments->operands.count && !(traits & TAKES_OPERANDS))
        return usage_error(arguments, "unexpected '%.200s'; name a process with -p%s",
                           arguments->operands.items[0],
                           traits & LASTS ? ", or put -- before a command" : "");
    if (!(traits & TAKES_TARGETS))
        return STATUS_DONE;
    int ways = !!arguments->pids.count + !!arguments->slurm_job + !!arguments->program;
    if (ways != 1)
        return usage_error(arguments, "name the targets in %sone way: -p PID or --slurm-job ID%s",
                           ways ? "only " : "", traits & LASTS ? " or -- COMMAND" : "");
    if (arguments->program && arguments->tree && !arguments->follow)
        return usage_error(arguments, "--tree takes the descendants that exist now, and a new "
                                      "command has none; --follow takes those that are born later");
    if (arguments->timeout_ns < MILLISECOND)
        return usage_error(arguments, "--timeout must be at least 1ms");
    return STATUS_DONE;
}

static void print_option(const struct command *command, struct option_entry option)
{
    char help[100];
    if (option.value == &parsed.duration_ns) {
        snprintf(help, sizeof help, "%s (default: %s)", option.help,
                 command->duration ? command->duration : "until Ctrl-C");
        option.help = help;
    }
    option_print_help(&option);
}

static void print_help(const struct command_entry *entry)
{
    const struct command *command = entry->command;
    printf("perch %s: %s\n\nUsage: perch %s %s\n", entry->name, entry->summary, entry->name,
           entry->synopsis);
    if (command->traits & TAKES_TARGETS)
        printf("TARGETS is -p PID or --slurm-job ID%s.\n",
               command->traits & LASTS ? ", or, at the end, -- COMMAND..." : "");
    puts("\nOptions:");
    const struct option_entry *option;
    for (size_t i = 0; (option = nth_option(command, i)); i++)
        print_option(command, *option);
    printf("\n%s\n", command->details);
}

int arguments_parse_leading(char ***words)
{
    static const struct command any = {.traits = TAKES_OPERANDS};
    parsed.command = &any;
    while (**words && (starts_with(**words, "-v") || starts_with(**words, "-q") ||
                       strcmp(**words, "--verbose") == 0 || strcmp(**words, "--quiet") == 0))
        if (take_option(words) != STATUS_DONE)
            return STATUS_USAGE;
    return STATUS_DONE;
}

const struct arguments *arguments_parse(const struct command_entry *entry, char **words,
                                        int *status)
{
    parsed.name = entry->name;
    parsed.command = entry->command;
    if (entry->command->duration)
        option_store(find_option("d", 1, false), entry->command->duration);
    *status = take_words(words);
    if (*status == STATUS_DONE && parsed.help) {
        print_help(entry);
        return NULL;
    }
    if (*status == STATUS_DONE)
        *status = check_targets(&parsed);
    return *status == STATUS_DONE ? &parsed : NULL;
}
