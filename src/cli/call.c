#include "cli/commands.h"
#include "cli/console.h"
#include "cli/targets.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

/* False for a word that starts like a number and is none, which is more likely a slip. */
static bool parse_argument(const char *word, struct perch_argument *argument)
{
    if (!isdigit((unsigned char)word[*word == '-'])) {
        const char *text = starts_with(word, "str:") ? word + strlen("str:") : word;
        *argument = (struct perch_argument){.data = text, .size = strlen(text) + 1};
        return true;
    }
    char *end;
    errno = 0;
    uint64_t value = *word == '-' ? (uint64_t)strtoll(word, &end, 0) : strtoull(word, &end, 0);
    *argument = (struct perch_argument){.value = value};
    return !errno && !*end;
}

static perch_error *call(const struct targets *targets, struct member *member)
{
    const struct words *words = &targets->arguments->operands;
    struct perch_argument arguments[PERCH_MAX_ARGUMENTS];
    for (size_t i = 1; i < words->count; i++)
        parse_argument(words->items[i], &arguments[i - 1]);
    struct perch_attach_options options = console_attach_options(targets->arguments, &member->pid);
    if (!(member->state = malloc(sizeof(uint64_t))))
        return error_no_memory();
    return perch_call(member->pid, words->items[0], arguments, words->count - 1, &options,
                      member->state);
}

/* The function's type is unknown, so a result that does not fit an int is shown in each reading. */
static void print_result(const struct targets *targets, const struct member *member)
{
    if (member->error)
        return;
    int64_t value = *(int64_t *)member->state;
    if (targets->count > 1)
        printf("%d: ", member->pid);
    printf("%" PRId64, value);
    if (value != (int32_t)value)
        printf(" (%#" PRIx64 "; as an int, %" PRId32 ")", (uint64_t)value, (int32_t)value);
    putchar('\n');
}

static void print_json(const struct member *member)
{
    int64_t value = *(int64_t *)member->state;
    printf(", \"result\": %" PRId64 ", \"result_as_int\": %" PRId32, value, (int32_t)value);
}

static int run_call(const struct arguments *arguments)
{
    const struct words *words = &arguments->operands;
    if (words->count < 1 || words->count > 1 + PERCH_MAX_ARGUMENTS)
        return usage_error(arguments, "name a function, and at most six arguments");
    for (size_t i = 1; i < words->count; i++)
        if (!parse_argument(words->items[i], &(struct perch_argument){0}))
            return usage_error(arguments,
                               "'%.200s' is no 64-bit integer; write str: before a string",
                               words->items[i]);
    return targets_query(
        arguments, &(struct query){.step = call, .print = print_result, .print_json = print_json});
}

const struct command call_command = {
    .run = run_call,
    .traits = TAKES_TARGETS | TAKES_OPERANDS | ATTACHES | PRINTS_JSON,
    .details =
        "Each of up to six ARGs is an integer, or else a string; write str:42 for the string 42.\n"
        "Example: perch call -p 1234 malloc_trim 0",
};
