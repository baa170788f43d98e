#include "base/text.h"
#include "diagnose/rules.h"
#include "recording/name_skeleton.h"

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

/* C++ and Rust names go without their arguments. Those of Python and Go have no "::". */
static struct wording word_name(const char *name)
{
    const char *bracket = strpbrk(name, "<(");
    bool is_mangled = strstr(name, "::") || (bracket && bracket > name && bracket[-1] != '.');
    AUTO_FREE char *skeleton = is_mangled ? name_skeleton(name) : NULL;
    struct wording wording;
    snprintf(wording.text, sizeof wording.text, "%.200s", skeleton ? skeleton : name);
    return wording;
}

struct wording word_place(const struct profile *profile, size_t frame)
{
    size_t own = profile_own_frame(profile, frame);
    const struct profile_frame *shown = &profile->frames[own ? own : frame];
    struct wording wording = word_name(profile->functions[shown->function].name);
    size_t used = strlen(wording.text);
    /* In a stripped program, the nearest function that has a name is all that there is to go by. */
    const struct profile_frame *named = shown;
    while (named->parent && strstr(profile->functions[named->function].name, "+0x"))
        named = &profile->frames[named->parent];
    if (named != shown && profile->functions[named->function].own)
        snprintf(wording.text + used, sizeof wording.text - used, ", below %.200s",
                 word_name(profile->functions[named->function].name).text);
    else if (shown->line)
        snprintf(wording.text + used, sizeof wording.text - used, " (%.200s:%" PRId64 ")",
                 file_name(shown->file), shown->line);
    return wording;
}

struct wording word_callee(const struct evidence *evidence, const struct profile_row *row)
{
    const struct profile *profile = &evidence->profile;
    const char *name =
        profile->functions[profile->frames[evidence->places[row->frame].entry].function].name;
    return word_name(name + starts_with(name, "PMPI_"));
}

struct wording word_process(const struct process_row *process, bool capital)
{
    struct wording wording;
    if (process->rank >= 0)
        snprintf(wording.text, sizeof wording.text, "%cank %" PRId64, capital ? 'R' : 'r',
                 process->rank);
    else
        snprintf(wording.text, sizeof wording.text, "%crocess %" PRId64 " (%.64s)",
                 capital ? 'P' : 'p', process->pid, file_name(process->program));
    return wording;
}

struct wording word_thread(const struct thread_facts *thread, bool capital)
{
    const struct process_row *process = thread->process;
    if (thread->is_main)
        return word_process(process, capital);
    struct wording wording;
    snprintf(wording.text, sizeof wording.text, "%chread %" PRId64 " (%.64s) of %s %" PRId64,
             capital ? 'T' : 't', thread->rows->tid, thread->rows->thread_name,
             process->rank >= 0 ? "rank" : "process",
             process->rank >= 0 ? process->rank : process->pid);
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
