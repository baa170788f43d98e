#include "threads/activity.h"

#include "base/text.h"
#include "process/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>

/* Descriptors that are left for the files of objects and for the recording. */
enum { SPARE_DESCRIPTORS = 256 };

static bool read_file(const struct thread_handle *thread, const char *name, char *text, size_t size)
{
    return procfs_read_line(text, size, "/proc/%d/task/%d/%s", thread->pid, thread->tid, name);
}

struct thread_handle thread_open(pid_t pid, pid_t tid, bool keep)
{
    struct thread_handle thread = {pid, tid, -1};
    struct rlimit limit;
    if (!keep || getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return thread;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/schedstat", pid, tid);
    thread.clock_fd = open(path, O_RDONLY | O_CLOEXEC);
    if ((rlim_t)thread.clock_fd + SPARE_DESCRIPTORS > limit.rlim_cur)
        thread_close(&thread);
    return thread;
}

void thread_close(struct thread_handle *thread)
{
    close_variable(&thread->clock_fd);
    thread->clock_fd = -1;
}

static bool read_switches(const struct thread_handle *thread, uint64_t *waits, uint64_t *others)
{
    AUTO_FREE char *status = procfs_read(NULL, "/proc/%d/task/%d/status", thread->pid, thread->tid);
    if (!status)
        return false;
    const char *voluntary = strstr(status, "\nvoluntary_ctxt_switches:");
    const char *forced = strstr(status, "\nnonvoluntary_ctxt_switches:");
    *waits = voluntary ? strtoull(strchr(voluntary, ':') + 1, NULL, 10) : 0;
    *others = forced ? strtoull(strchr(forced, ':') + 1, NULL, 10) : 0;
    return true;
}

bool thread_count_waits(const struct thread_handle *thread, uint64_t *waits)
{
    return read_switches(thread, waits, &(uint64_t){0});
}

bool thread_read_clock(const struct thread_handle *thread, struct thread_clock *clock)
{
    char text[96] = "", *rest = text;
    if (thread->clock_fd < 0)
        read_file(thread, "schedstat", text, sizeof text);
    else if (pread(thread->clock_fd, text, sizeof text - 1, 0) <= 0)
        return false;
    clock->running_ns = strtoull(rest, &rest, 10);
    clock->ready_ns = strtoull(rest, &rest, 10);
    clock->turns = strtoull(rest, &rest, 10);
    if (clock->turns)
        return true;
    /* Without the scheduler's accounts, the turns that have ended must do. */
    uint64_t waits, others;
    if (!read_switches(thread, &waits, &others))
        return false;
    *clock = (struct thread_clock){.turns = waits + others};
    return true;
}

bool thread_read_label(const struct thread_handle *thread, struct thread_label *label)
{
    char line[192];
    if (!read_file(thread, "stat", line, sizeof line))
        return false;
    const char *name = strchr(line, '('), *end = strrchr(line, ')');
    if (!name || !end || end < name || !end[1])
        return false;
    text_copy(label->name, sizeof label->name, name + 1, (size_t)(end - name - 1));
    label->state = end[2];
    return label->state != 'Z' && label->state != 'X';
}

enum thread_position thread_locate(const struct thread_handle *thread, struct kernel_entry *entry)
{
    char line[256], *rest = line;
    if (!read_file(thread, "syscall", line, sizeof line))
        return errno == ESRCH || !thread_read_label(thread, &(struct thread_label){0})
                   ? THREAD_GONE
                   : THREAD_HIDDEN;
    if (starts_with(line, "running"))
        return THREAD_RUNNABLE;
    *entry = (struct kernel_entry){.call = strtol(rest, &rest, 10)};
    for (size_t i = 0; entry->call >= 0 && i < COUNT_OF(entry->arguments); i++)
        entry->arguments[i] = strtoull(rest, &rest, 16);
    entry->call = MAX(entry->call, NO_CALL);
    entry->sp = strtoull(rest, &rest, 16);
    entry->pc = strtoull(rest, &rest, 16);
    return THREAD_BLOCKED;
}

bool thread_has_not_run(const struct thread_handle *thread, const struct thread_clock *before)
{
    /* A turn is counted as it begins. A switch is counted only as the turn ends. */
    bool counts_switches = !before->running_ns;
    if (counts_switches && thread_locate(thread, &(struct kernel_entry){0}) != THREAD_BLOCKED)
        return false;
    struct thread_clock now;
    return thread_read_clock(thread, &now) && now.turns == before->turns;
}

void thread_read_kernel_frames(const struct thread_handle *thread, char *text, size_t size)
{
    char lines[2048], *rest = lines;
    if (!read_file(thread, "stack", lines, sizeof lines) || !lines[0]) {
        if (!read_file(thread, "wchan", text, size) || strcmp(text, "0") == 0)
            text[0] = '\0';
        text_clean(text);
        return;
    }
    size_t used = 0;
    text[0] = '\0';
    for (const char *line; (line = strsep(&rest, "\n"));) {
        const char *name = strchr(line, ' ');
        size_t length = name ? strcspn(++name, "+") : 0;
        if (!length || !name[length] || used + length + 2 > size)
            break;
        used += (size_t)snprintf(text + used, size - used, "%s%.*s", used ? ";" : "", (int)length,
                                 name);
    }
    text_clean(text);
}
