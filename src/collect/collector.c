#include "collect/collector.h"

#include "base/text.h"
#include "process/job.h"

#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/utsname.h>

const char *host_name(void)
{
    static struct utsname names;
    if (!names.nodename[0] && uname(&names) == 0)
        text_clean(names.nodename);
    return names.nodename;
}

static void read_command(struct collector *collector)
{
    size_t length = 0;
    AUTO_FREE char *words =
        procfs_read(&length, "/proc/%d/cmdline", procfs_live_thread(collector->pid));
    while (length && (!words[length - 1] || words[length - 1] == ' '))
        length--;
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)words[i] < ' ')
            words[i] = ' ';
    text_copy(collector->command, sizeof collector->command, words ? words : "", length);
}

perch_error *collector_start(const struct collector_kind *kind, pid_t pid,
                             const struct collector_settings *settings, struct collector **result)
{
    struct collector *collector = *result = must_have(calloc(1, kind->size));
    *collector =
        (struct collector){.kind = kind, .settings = *settings, .pid = pid, .engine = "hooks"};
    perch_error *error = process_identify(pid);
    if (error)
        return error_as_refusal(error);
    struct task_stat stat = {0};
    procfs_stat(pid, &stat);
    collector->start_time = stat.start_time;
    collector->rank = job_rank_of(pid);
    read_command(collector);
    collector->started_at = now_ns();
    collector->started_unix = unix_time_ns();
    return kind->start(collector);
}

perch_error *collector_attach(struct collector *collector, size_t stream_size,
                              const char *const *tool_options)
{
    enum { TIMER_CALLS = 4 };
    static const struct needed_call calls[] = {
        {NEEDS(mremap)},        {NEEDS(madvise), WITH(2, MADV_WIPEONFORK)},
        {TRIES(nanosleep)},     {TRIES(prctl), WITH(0, PR_GET_TSC)},
        {NEEDS(rt_sigaction)},  {NEEDS(timer_create)},
        {NEEDS(timer_settime)}, {NEEDS(timer_delete)},
    };
    size_t call_count = COUNT_OF(calls) - (collector->kind == &cpu_kind ? 0 : TIMER_CALLS);
    struct perch_attach_options options = collector->settings.options;
    options.tool_options = tool_options;
    struct attach_extras extras = {stream_size, calls, call_count, collector->settings.held, false};
    return attach_tool(collector->pid, collector->settings.tool, &options, &extras,
                       &collector->attachment);
}

const char *collector_filter_option(const struct collector *collector)
{
    struct task_status status;
    return procfs_status(collector->pid, &status) && !status.seccomp_mode ? "unfiltered=1"
                                                                          : "unfiltered=0";
}

void collector_begin(struct collector *collector, struct recording *recording)
{
    collector->recording = recording;
    uint64_t pause = collector->attachment ? collector->attachment->pause_ns : 0;
    collector->process = db_run(
        recording, "INSERT INTO processes VALUES (NULL,?,?,?,?,?,?,?,0,?,?,?,0,0)", "tttintiiii",
        collector->kind->name, collector->engine, host_name(), (int64_t)collector->pid,
        (int64_t)collector->rank, collector->command, collector->started_unix, pause,
        collector->interval, (int64_t)collector->settings.timeline);
    collector_thread(collector, collector->pid, false);
}

perch_error *collector_poll(struct collector *collector)
{
    struct task_stat stat;
    perch_error *error = NULL;
    if (collector->attachment)
        error = perch_attachment_poll(collector->attachment);
    else if (!procfs_stat(collector->pid, &stat) || stat.start_time != collector->start_time ||
             !procfs_live_thread(collector->pid))
        error = error_new(PERCH_ERROR_EXITED, "process %d has exited", collector->pid);
    if (error && !collector->stopped_at)
        collector->stopped_at = now_ns();
    return error;
}

perch_error *collector_stop(struct collector *collector)
{
    if (collector->kind->stop)
        collector->kind->stop(collector);
    perch_error *error = collector->attachment ? perch_detach(collector->attachment) : NULL;
    if (!collector->stopped_at)
        collector->stopped_at = now_ns();
    return error;
}

void collector_save(struct collector *collector, bool last)
{
    collector->kind->save(collector, last);
    uint64_t end = collector->stopped_at ? collector->stopped_at : now_ns();
    db_run(collector->recording,
           "UPDATE processes SET duration_ns = ?, dropped = ?, complete = ? WHERE id = ?", "iiii",
           end - collector->started_at, collector->dropped, (int64_t)last, collector->process);
}

void collector_release(struct collector *collector)
{
    collector->kind->release(collector);
    perch_attachment_free(collector->attachment);
    table_free(&collector->threads);
}

static uint64_t thread_key(pid_t tid, bool inner)
{
    return (uint64_t)(uint32_t)tid << 2 | (uint64_t)inner << 1 | 1;
}

static bool learn_thread(struct collector *collector, pid_t tid)
{
    struct task_status status;
    if (!procfs_status(tid, &status) || status.process != collector->pid)
        return false;
    table_add(&collector->threads, thread_key(tid, false))->value = (uint64_t)tid;
    table_add(&collector->threads, thread_key(status.inner_id, true))->value = (uint64_t)tid;
    db_run(collector->recording, "INSERT OR REPLACE INTO threads VALUES (?,?,?)", "iit",
           collector->process, (int64_t)tid, status.name);
    return status.inner_id == tid;
}

/* In a container, only a look at every thread tells which one has a given id there. */
static void learn_new_threads(struct collector *collector)
{
    if (now_ns() - collector->threads_listed_at < 10 * MILLISECOND)
        return;
    struct pid_list threads;
    procfs_list(&threads, "/proc/%d/task", collector->pid);
    for (size_t i = 0; i < threads.count; i++)
        if (!table_find(&collector->threads, thread_key(threads.ids[i], false)))
            learn_thread(collector, threads.ids[i]);
    pid_list_free(&threads);
    collector->threads_listed_at = now_ns();
}

pid_t collector_thread(struct collector *collector, pid_t tid, bool inner)
{
    if (tid <= 0)
        return 0;
    if (!table_find(&collector->threads, thread_key(tid, inner)) && !learn_thread(collector, tid) &&
        inner)
        learn_new_threads(collector);
    /* A thread that has already gone keeps the id that it came with. */
    struct entry *entry = table_add(&collector->threads, thread_key(tid, inner));
    if (!entry->value)
        entry->value = (uint64_t)tid;
    return (pid_t)entry->value;
}

void collector_note(struct collector *collector, const char *format, ...)
{
    char text[2048];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    db_run(collector->recording, "INSERT INTO notes VALUES (?,?)", "it", collector->process,
           text_clean(text));
}

uint64_t collector_unix_time(const struct collector *collector, uint64_t monotonic)
{
    return collector->started_unix + (monotonic - collector->started_at);
}
