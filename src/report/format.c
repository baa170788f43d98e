/* Figures and phrases that the terminal and the page share. */
#include "report/report.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>

static struct cell format_scaled(int64_t value, const char *const *units, double step)
{
    struct cell cell;
    double scaled = (double)value;
    size_t unit = 0;
    for (; scaled >= 999.5 && units[unit + 1]; unit++)
        scaled /= step;
    int decimals = !unit || scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2;
    snprintf(cell.text, sizeof cell.text, "%.*f %s", decimals, scaled, units[unit]);
    return cell;
}

struct cell format_time(int64_t ns)
{
    return format_scaled(ns, (const char *[]){"ns", "us", "ms", "s", NULL}, 1000);
}

struct cell format_bytes(int64_t bytes)
{
    return format_scaled(bytes, (const char *[]){"B", "KiB", "MiB", "GiB", "TiB", NULL}, 1024);
}

struct cell format_amount(int64_t value, enum unit unit)
{
    if (unit != UNIT_COUNT)
        return unit == UNIT_BYTES ? format_bytes(value) : format_time(value);
    struct cell cell;
    snprintf(cell.text, sizeof cell.text, "%" PRId64, value);
    return cell;
}

double percent_of(int64_t part, int64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

PRINTF_LIKE(1) static struct phrase phrase_of(const char *format, ...)
{
    struct phrase phrase;
    va_list values;
    va_start(values, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, values);
    va_end(values);
    text_clean(phrase.text);
    return phrase;
}

struct phrase format_line(const struct profile_frame *frame)
{
    if (!frame->line || !*frame->file)
        return (struct phrase){""};
    return phrase_of("%.160s:%" PRId64, file_name(frame->file), frame->line);
}

struct phrase format_method(const struct process_row *process, const struct kind *kind)
{
    int weight = kind_metric_in(kind, FIELD_WEIGHT);
    enum unit unit = weight < 0 ? UNIT_COUNT : kind->metrics[weight].unit;
    if (unit == UNIT_NANOSECONDS && process->interval > 0)
        return phrase_of(", %.40s engine at %.0f Hz", process->engine,
                         1e9 / (double)process->interval);
    if (unit == UNIT_BYTES && process->interval)
        return phrase_of(", estimated from a sample every %s",
                         format_bytes(process->interval).text);
    return phrase_of("%s", unit == UNIT_BYTES ? ", every allocation" : "");
}

/* `perch why` has one tool to load, and its heading is to be short. */
static struct phrase format_force_of_why(enum force force, int64_t pause)
{
    static const char *const deeds[FORCES] = {"", "read from outside", "loaded nothing",
                                              "loaded the heap tool", "changed code"};
    if (!pause)
        return phrase_of("%s", deeds[force]);
    return phrase_of("%s%slongest pause %s", deeds[force], force ? "; " : "",
                     format_time(pause).text);
}

struct phrase format_force(const struct processes *processes, const struct kind *kind)
{
    static const char *const deeds[FORCES] = {"", "read from outside",
                                              "stopped threads one at a time, and loaded nothing",
                                              "loaded a tool", "loaded a tool and changed code"};
    enum force force = FORCE_UNKNOWN;
    int64_t pause = 0;
    for (size_t i = 0; i < processes->count; i++) {
        if (strcmp(processes->items[i].kind, kind->name) == 0) {
            force = MAX(force, processes->items[i].force);
            pause = MAX(pause, processes->items[i].pause_ns);
        }
    }
    if (strcmp(kind->name, "why") == 0)
        return format_force_of_why(force, pause);
    if (!pause)
        return phrase_of("%s", deeds[force]);
    return phrase_of("%s%s%s %s", deeds[force], force ? "; " : "",
                     force == FORCE_STOP || force == FORCE_PATCH
                         ? "the longest pause was"
                         : "the attach paused one thread for",
                     format_time(pause).text);
}

char *node_label(const struct call_tree *tree, const struct node *node)
{
    const struct function_row *row = &tree->functions[node->function];
    const struct profile_frame *frame = &tree->profile->frames[node->frame];
    char *label = NULL;
    if (!row->function || row->function->language != LANGUAGE_PYTHON || !*frame->file)
        return must_have(strdup(row->name));
    int length = asprintf(&label, "%s (%s)", row->name,
                          frame->line ? format_line(frame).text : file_name(frame->file));
    return must_have(length < 0 ? NULL : label);
}

bool profile_has_python(const struct profile *profile)
{
    for (size_t i = 0; i < profile->function_count; i++)
        if (profile->functions[i].language == LANGUAGE_PYTHON)
            return true;
    return false;
}
