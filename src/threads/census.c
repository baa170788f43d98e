#include "threads/census.h"

#include "base/wait.h"
#include "process/procfs.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

enum { SURVEY_OF_OPENERS = 1, REST_PER_SURVEY_TIME = 100 };
#define SHORTEST_REST (100 * MILLISECOND)
#define LONGEST_SURVEY SECOND

void census_free(struct census *census)
{
    for (size_t i = 0; i < census->sockets.capacity; i++)
        if (census->sockets.entries[i].key)
            free((char *)census->sockets.entries[i].value);
    table_free(&census->next_survey);
    table_free(&census->sockets);
    table_free(&census->listening_ports);
    table_free(&census->openers);
    table_free(&census->threads);
    *census = (struct census){0};
}

void census_survey(struct census *census, uint64_t subject,
                   void (*survey)(struct census *census, pid_t tid), pid_t tid)
{
    uint64_t started = now_ns();
    if (!subject || started < table_add(&census->next_survey, subject)->value)
        return;
    survey(census, tid);
    uint64_t rest = MAX(SHORTEST_REST, (now_ns() - started) * REST_PER_SURVEY_TIME);
    table_add(&census->next_survey, subject)->value = now_ns() + rest;
}

uint64_t census_namespace(pid_t tid, const char *kind)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/ns/%s", tid, kind);
    struct stat file;
    return stat(path, &file) == 0 ? file.st_ino : 0;
}

static void survey_threads(struct census *census, pid_t viewer)
{
    uint64_t namespace = census_namespace(viewer, "pid");
    struct pid_list processes, threads;
    procfs_list(&processes, "/proc");
    for (size_t i = 0; i < processes.count; i++) {
        if (census_namespace(processes.ids[i], "pid") != namespace)
            continue;
        procfs_list(&threads, "/proc/%d/task", processes.ids[i]);
        struct task_status status;
        for (size_t j = 0; j < threads.count; j++)
            if (procfs_status(threads.ids[j], &status))
                table_add(&census->threads, table_key(namespace, (uint64_t)status.inner_id))
                    ->value = (uint64_t)threads.ids[j];
        pid_list_free(&threads);
    }
    pid_list_free(&processes);
}

static bool has_inner_id(pid_t tid, pid_t inner_id, pid_t *process)
{
    struct task_status status;
    if (!procfs_status(tid, &status) || status.inner_id != inner_id || status.state == 'Z')
        return false;
    *process = status.process;
    return true;
}

pid_t census_thread(struct census *census, pid_t viewer, pid_t inner_id, pid_t *process)
{
    uint64_t namespace = census_namespace(viewer, "pid");
    if (inner_id <= 0)
        return 0;
    if (census_namespace(inner_id, "pid") == namespace && has_inner_id(inner_id, inner_id, process))
        return inner_id;
    if (namespace == census_namespace(getpid(), "pid"))
        return 0;
    for (int attempt = 0; attempt < 2; attempt++) {
        const struct entry *known =
            table_find(&census->threads, table_key(namespace, (uint64_t)inner_id));
        if (known && has_inner_id((pid_t)known->value, inner_id, process))
            return (pid_t)known->value;
        census_survey(census, namespace, survey_threads, viewer);
    }
    return 0;
}

static void add_opener(struct census *census, uint64_t inode, int role, pid_t pid)
{
    struct entry *entry = table_add(&census->openers, table_key(inode, (uint64_t)role));
    if (entry->value != (uint64_t)pid) {
        entry->extra = entry->value;
        entry->value = (uint64_t)pid;
    }
}

static void note_descriptor(struct census *census, pid_t pid, int fd)
{
    char path[64], link[64] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
    uint64_t inode;
    struct stat file;
    if (readlink(path, link, sizeof link - 1) < 0)
        return;
    if (sscanf(link, "socket:[%" SCNu64, &inode) == 1)
        add_opener(census, inode, 0, pid);
    /* The link's own mode says how the file was opened. */
    else if (sscanf(link, "pipe:[%" SCNu64, &inode) == 1 && lstat(path, &file) == 0)
        add_opener(census, inode, file.st_mode & S_IWUSR ? PIPE_WRITER : PIPE_READER, pid);
}

/* The youngest processes come first, in case time runs out. */
static void survey_openers(struct census *census, pid_t unused)
{
    (void)unused;
    table_free(&census->openers);
    census->openers = (struct table){0};
    uint64_t deadline = now_ns() + LONGEST_SURVEY;
    struct pid_list processes, descriptors;
    procfs_list(&processes, "/proc");
    for (size_t i = processes.count; i > 0 && now_ns() < deadline; i--) {
        pid_t pid = processes.ids[i - 1];
        if (pid == getpid() || !procfs_list(&descriptors, "/proc/%d/fd", pid))
            continue;
        for (size_t j = 0; j < descriptors.count && now_ns() < deadline; j++)
            note_descriptor(census, pid, descriptors.ids[j]);
        pid_list_free(&descriptors);
    }
    pid_list_free(&processes);
}

pid_t census_opener(struct census *census, uint64_t inode, int role, pid_t rather_not)
{
    uint64_t key = table_key(inode, (uint64_t)role);
    if (!table_find(&census->openers, key))
        census_survey(census, SURVEY_OF_OPENERS, survey_openers, 0);
    const struct entry *entry = table_find(&census->openers, key);
    if (!entry)
        return 0;
    return (pid_t)(entry->value == (uint64_t)rather_not && entry->extra ? entry->extra
                                                                        : entry->value);
}
