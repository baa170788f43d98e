#include "cli/arguments.h"

#include "base/text.h"
#include "base/wait.h"
#include "cli/options.h"

#include <ctype.h>
#include <limits.h>
#include <stdarg.h>

int usage_error(const struct arguments *arguments, const char *format, ...)
{
    char text[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    fprintf(stderr, "perch: %s; see `perch %s%s--help`\n", text_clean(text),
            arguments ? commands[arguments->command].name : "", arguments ? " " : "");
    return STATUS_USAGE;
}

struct unit {
    const char *name;
    uint64_t factor;
};

static bool parse_quantity(const char *text, const struct unit *units, double most, uint64_t *value)
{
    size_t digits = strspn(text, "0123456789.");
    char *end;
    double number = strtod(text, &end);
    if (!digits || end != text + digits)
        return false;
    for (; units->name; units++) {
        if (strcmp(end, units->name) != 0)
            continue;
        number *= (double)units->factor;
        if (number > most || (number > 0 && (number < 1 || !units->factor)))
            return false;
        *value = (uint64_t)number;
        return true;
    }
    return false;
}

static bool parse_duration(const char *text, uint64_t *value)
{
    static const struct unit units[] = {
        {"ms", MILLISECOND}, {"s", SECOND}, {"m", 60 * SECOND}, {"h", 3600 * SECOND}, {0}};
    *value = 0;
    return strcmp(text, "0") == 0 || parse_quantity(text, units, 1000 * 3600e9, value);
}

static bool parse_size(const char *text, uint64_t *value)
{
    static const struct unit units[] = {
        {"", 1},    {"B", 1},     {"k", KIB},       {"K", KIB},         {"KiB", KIB},
        {"M", MIB}, {"MiB", MIB}, {"G", KIB * MIB}, {"GiB", KIB * MIB}, {0}};
    return parse_quantity(text, units, (double)(KIB * MIB), value) && *value;
}

static bool parse_number(const char *text, uint64_t *value)
{
    static const struct unit units[] = {{"", 1}, {0}};
    return !strchr(text, '.') && parse_quantity(text, units, INT_MAX, value) && *value;
}

/* Spaces and newlines separate too, so that the output of pgrep or pidof can be passed as it is. */
static bool parse_pids(const char *text, struct pid_list *pids)
{
    static const char separators[] = ", \t\r\n";
    AUTO_FREE char *copy = strdup(text);
    bool any = false;
    for (char *rest = copy, *word; (word = strsep(&rest, separators));) {
        uint64_t pid;
        if (!*word)
            continue;
        if (!parse_number(word, &pid) ||
            !(pid_list_has(pids, (pid_t)pid) || pid_list_add(pids, (pid_t)pid)))
            return false;
        any = true;
    }
    return any;
}

static bool add_word(struct words *words, const char *word)
{
    const char **grown = reallocarray(words->items, words->count + 2, sizeof *grown);
    if (!grown)
        return false;
    grown[words->count++] = word;
    grown[words->count] = NULL;
    words->items = grown;
    return true;
}

/* NULL, or what the value should have been. */
static const char *store(struct arguments *arguments, const struct option_entry *option,
                         const char *value)
{
    void *member = (char *)arguments + option->offset;
    switch (option->kind) {
    case SWITCH:
        *(bool *)member = true;
        return NULL;
    case COUNTER:
        ++*(unsigned *)member;
        return NULL;
    case TEXT:
        *(const char **)member = value;
        return *value ? NULL : "a value";
    case WORDS:
        return *value && add_word(member, value) ? NULL : "a value";
    case PIDS:
        return parse_pids(value, member) ? NULL : "process ids, such as 1234 or 1234,1235";
    case DURATION:
        return parse_duration(value, member)
                   ? NULL
                   : "a duration with its unit, such as 500ms, 10s or 2m, of at most 1000h";
    case NUMBER:
        return parse_number(value, member) ? NULL : "a whole number above 0";
    default:
        return parse_size(value, member) ? NULL : "a size from 1 to 1GiB, such as 64KiB";
    }
}

static const struct option_entry *find_option(const struct arguments *arguments, const char *name,
                                              size_t length, bool is_long)
{
    for (const struct option_entry *option = option_table; option->name; option++) {
        bool same = is_long ? strlen(option->name) == length && starts_with(name, option->name)
                            : option->letter == *name;
        if (same && option->commands & FOR(arguments->command))
            return option;
    }
    return NULL;
}

/* Takes the option at `**next` with its value, or a run of letters such as -vv. */
static int take_option(struct arguments *arguments, char ***next)
{
    const char *word = *(*next)++;
    bool is_long = word[1] == '-';
    for (const char *name = word + 1 + is_long; *name;) {
        size_t length = is_long ? strcspn(name, "=") : 1;
        const struct option_entry *option = find_option(arguments, name, length, is_long);
        if (!option)
            return usage_error(arguments, "there is no option %s%.*s", is_long ? "--" : "-",
                               (int)length, name);
        name += length;
        if (!option->value_name && is_long && *name)
            return usage_error(arguments, "--%s takes no value", option->name);
        const char *value = "";
        if (option->value_name && !*name && !**next)
            return usage_error(arguments, "%s needs a value, %s", word, option->value_name);
        if (option->value_name) {
            value = *name ? name + is_long : *(*next)++;
            name = "";
        }
        const char *wanted = store(arguments, option, value);
        if (wanted)
            return usage_error(arguments, "--%s needs %s, not '%.200s'", option->name, wanted,
                               value);
    }
    return STATUS_DONE;
}

static int take_words(struct arguments *arguments, char **next)
{
    bool runs_program = FOR(arguments->command) & (FOR_LAUNCHERS | FOR(ALLOW)), literal = false;
    while (*next) {
        const char *word = *next;
        bool is_option = !literal && word[0] == '-' && word[1] && !isdigit((unsigned char)word[1]);
        bool is_divider = is_option && strcmp(word, "--") == 0;
        if (runs_program && (is_divider || (arguments->command == ALLOW && !is_option))) {
            arguments->program = next + is_divider;
            return *arguments->program ? STATUS_DONE : usage_error(arguments, "-- needs a command");
        }
        if (is_divider) {
            literal = true;
            next++;
        } else if (is_option ? take_option(arguments, &next) != STATUS_DONE
                             : !add_word(&arguments->operands, *next++)) {
            return STATUS_USAGE;
        }
    }
    return STATUS_DONE;
}

static int check_targets(const struct arguments *arguments)
{
    unsigned command = FOR(arguments->command);
    if (arguments->operands.count && !(command & (FOR(CALL) | FOR(REPORT))))
        return usage_error(arguments, "unexpected '%.200s'; name a process with -p%s",
                           arguments->operands.items[0],
                           command & FOR_LAUNCHERS ? ", or put -- before a command" : "");
    if (!(command & FOR_TARGETS))
        return STATUS_DONE;
    int ways = !!arguments->pids.count + !!arguments->slurm_job + !!arguments->program;
    if (ways != 1)
        return usage_error(arguments, "name the targets in %sone way: -p PID or --slurm-job ID%s",
                           ways ? "only " : "", command & FOR_LAUNCHERS ? " or -- COMMAND" : "");
    if (arguments->program && arguments->tree)
        return usage_error(arguments, "--tree takes the descendants that exist now, and a new "
                                      "command has none; start it first, and pass its pid");
    if (arguments->timeout_ns < MILLISECOND)
        return usage_error(arguments, "--timeout must be at least 1ms");
    return STATUS_DONE;
}

static bool find_command(const char *name, enum command_id *id)
{
    for (*id = 0; *id < COUNT_OF(commands); ++*id)
        if (strcmp(commands[*id].name, name) == 0)
            return true;
    return false;
}

static int answer_without_command(char **words)
{
    enum command_id id;
    if (!*words) {
        help_print_overview(stderr);
        return STATUS_USAGE;
    }
    if (strcmp(*words, "--version") == 0 || strcmp(*words, "-V") == 0)
        printf("perch %s\n", perch_version());
    else if (strcmp(*words, "help") == 0 && words[1] && find_command(words[1], &id))
        help_print_command(id);
    else if (strcmp(*words, "help") == 0 || strcmp(*words, "--help") == 0 ||
             strcmp(*words, "-h") == 0)
        help_print_overview(stdout);
    else
        return usage_error(NULL, "there is no command '%.200s'", *words);
    return STATUS_DONE;
}

bool arguments_parse(struct arguments *arguments, char **argv, int *status)
{
    *arguments = (struct arguments){.duration_ns = FOREVER, .timeout_ns = FOREVER};
    /* Options of logging may also come before the command. */
    char **next = argv + (*argv != NULL);
    while (*next && (starts_with(*next, "-v") || starts_with(*next, "-q") ||
                     strcmp(*next, "--verbose") == 0 || strcmp(*next, "--quiet") == 0))
        if ((*status = take_option(arguments, &next)) != STATUS_DONE)
            return false;
    if (!*next || !find_command(*next, &arguments->command)) {
        *status = answer_without_command(next);
        return false;
    }
    *status = take_words(arguments, next + 1);
    if (*status == STATUS_DONE && arguments->help) {
        help_print_command(arguments->command);
        return false;
    }
    if (*status == STATUS_DONE)
        *status = check_targets(arguments);
    return *status == STATUS_DONE;
}

void arguments_free(struct arguments *arguments)
{
    pid_list_free(&arguments->pids);
    free(arguments->operands.items);
    free(arguments->outputs.items);
    free(arguments->tools.items);
    free(arguments->tool_options.items);
    free(arguments->patterns.items);
}
