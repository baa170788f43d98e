#include "base/text.h"
#include "diagnose/rules.h"

#include <inttypes.h>
#include <stdarg.h>

void say_more(char **text, const char *format, ...)
{
    char more[4096], *joined = NULL;
    va_list values;
    va_start(values, format);
    vsnprintf(more, sizeof more, format, values);
    va_end(values);
    if (asprintf(&joined, "%s%s", *text ? *text : "", text_clean(more)) < 0)
        joined = NULL;
    free(*text);
    *text = must_have(joined);
}

/* C++ names go without their arguments. */
static int name_length(const char *name)
{
    const char *arguments = strchr(name, '(');
    bool is_plain = arguments && arguments > name && arguments[-1] != '.' && arguments[-1] != ':';
    return (int)MIN(is_plain ? (size_t)(arguments - name) : strlen(name), 200);
}

struct wording word_place(const struct profile *profile, size_t frame)
{
    size_t own = profile_own_frame(profile, frame);
    const struct profile_frame *shown = &profile->frames[own ? own : frame];
    const char *name = profile->functions[shown->function].name;
    struct wording wording;
    int used = snprintf(wording.text, sizeof wording.text, "%.*s", name_length(name), name);
    /* In a stripped program, the nearest function that has a name is all that there is to go by. */
    const struct profile_frame *named = shown;
    while (named->parent && strstr(profile->functions[named->function].name, "+0x"))
        named = &profile->frames[named->parent];
    if (named != shown && profile->functions[named->function].own)
        snprintf(wording.text + used, sizeof wording.text - (size_t)used, ", below %.200s",
                 profile->functions[named->function].name);
    else if (shown->line)
        snprintf(wording.text + used, sizeof wording.text - (size_t)used, " (%.200s:%" PRId64 ")",
                 file_name(shown->file), shown->line);
    return wording;
}

struct wording word_callee(const struct evidence *evidence, const struct profile_row *row)
{
    const struct profile *profile = &evidence->profile;
    const char *name =
        profile->functions[profile->frames[evidence->places[row->frame].entry].function].name;
    name += starts_with(name, "PMPI_");
    struct wording wording;
    snprintf(wording.text, sizeof wording.text, "%.*s", name_length(name), name);
    return wording;
}

struct wording word_thread(const struct thread_facts *thread, bool capital)
{
    const struct process_row *process = thread->process;
    const char *name = thread->rows->thread_name, *noun = process->rank >= 0 ? "rank" : "process";
    int64_t number = process->rank >= 0 ? process->rank : process->pid;
    struct wording wording;
    if (!thread->is_main)
        snprintf(wording.text, sizeof wording.text, "thread %" PRId64 " (%.64s) of %s %" PRId64,
                 thread->rows->tid, name, noun, number);
    else if (process->rank >= 0)
        snprintf(wording.text, sizeof wording.text, "rank %" PRId64, number);
    else
        snprintf(wording.text, sizeof wording.text, "process %" PRId64 " (%.64s)", number,
                 file_name(process->program));
    if (capital)
        wording.text[0] += 'A' - 'a';
    return wording;
}

struct wording word_doing(const struct evidence *evidence, const struct profile_row *row)
{
    const struct profile_wait *wait = row_wait(evidence, row);
    struct wording wording;
    char *text = wording.text;
    size_t size = sizeof wording.text;
    if (row->state == STATE_RUNNING || row->state == STATE_READY)
        snprintf(text, size, "computing");
    else if (row->state == STATE_STOPPED)
        snprintf(text, size, "%.200s", *wait->remark ? wait->remark : "stopped");
    else if (row_activity(evidence, row) == ACTIVITY_TIMER)
        snprintf(text, size, "sleeping");
    else if (row_activity(evidence, row) == ACTIVITY_IO && *wait->object)
        snprintf(text, size, "waiting in %.32s on %.400s", wait->call, wait->object);
    else if (strstr(wait->kind, "lock") || strcmp(wait->kind, "mutex") == 0)
        snprintf(text, size, "waiting for %.400s", wait->object);
    else if (row_activity(evidence, row) == ACTIVITY_LOCK)
        snprintf(text, size, "waiting for a lock");
    else
        snprintf(text, size, "waiting in %.400s", word_callee(evidence, row).text);
    return wording;
}
