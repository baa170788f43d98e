#include "cli/options.h"

#include "base/wait.h"
#include "process/procfs.h"

#include <limits.h>
#include <stdio.h>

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
    const double most = 1000 * 3600e9;
    *value = 0;
    if (strcmp(text, "0") == 0)
        return true;
    /* Parts add up, as in 1m30s. */
    do {
        size_t length = strspn(text, "0123456789.");
        length += strcspn(text + length, "0123456789.");
        AUTO_FREE char *part = strndup(text, length);
        uint64_t amount;
        if (!part || !parse_quantity(part, units, most - (double)*value, &amount))
            return false;
        *value += amount;
        text += length;
    } while (*text);
    return true;
}

static bool parse_size(const char *text, uint64_t *value)
{
    static const struct unit units[] = {{"", 1},
                                        {"B", 1},
                                        {"k", KIB},
                                        {"K", KIB},
                                        {"KiB", KIB},
                                        {"M", MIB},
                                        {"MiB", MIB},
                                        {"G", KIB * MIB},
                                        {"GiB", KIB * MIB},
                                        {"kB", KIB},
                                        {"KB", KIB},
                                        {"MB", MIB},
                                        {"GB", KIB * MIB},
                                        {0}};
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

bool words_add(struct words *words, const char *word)
{
    const char **grown = reallocarray(words->items, words->count + 2, sizeof *grown);
    if (!grown)
        return false;
    grown[words->count++] = word;
    grown[words->count] = NULL;
    words->items = grown;
    return true;
}

const char *option_store(const struct option_entry *option, const char *value)
{
    void *member = option->value;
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
        return *value && words_add(member, value) ? NULL : "a value";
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

void option_print_help(const struct option_entry *option)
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
