#include "process/access.h"

#include "base/wait.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/stat.h>

static bool has_ids_of(const unsigned theirs[3], unsigned ours)
{
    return theirs[0] == ours && theirs[1] == ours && theirs[2] == ours;
}

/* The checks of the kernel's ptrace_may_access, in its order. NULL if all of them pass. */
static perch_error *explain_credentials(pid_t pid, const struct access_facts *facts)
{
    const struct task_status *us = &facts->attacher, *them = &facts->target;
    if (!has_ids_of(them->uids, us->uids[1]))
        return error_new(PERCH_ERROR_PERMISSION,
                         "no permission: the owner of process %d is uid %u, and perch runs as uid "
                         "%u; run perch as that user, or as root with CAP_SYS_PTRACE",
                         pid, them->uids[them->uids[0] == us->uids[1]], us->uids[1]);
    if (!has_ids_of(them->gids, us->gids[1]))
        return error_new(PERCH_ERROR_PERMISSION,
                         "no permission: process %d runs with gid %u, and perch with gid %u; run "
                         "perch under that group with sg, or as root",
                         pid, them->gids[1], us->gids[1]);
    if (!facts->target_dumpable)
        return error_new(PERCH_ERROR_PERMISSION,
                         "no permission: process %d is not dumpable, because it changed its ids or "
                         "called prctl(PR_SET_DUMPABLE, 0); run perch as root",
                         pid);
    uint64_t lacking = them->permitted_capabilities & ~us->effective_capabilities;
    if (lacking && facts->same_user_namespace)
        return error_new(PERCH_ERROR_PERMISSION,
                         "no permission: process %d has capabilities that perch lacks (mask "
                         "%#" PRIx64 "); run perch with CAP_SYS_PTRACE",
                         pid, lacking);
    return NULL;
}

static perch_error *explain_yama(pid_t pid, int scope)
{
    if (scope == 1)
        return error_new(PERCH_ERROR_PERMISSION,
                         "no permission: Yama's ptrace_scope is 1, so only an ancestor may attach "
                         "to process %d; run perch as root, or start the program with `perch allow "
                         "-- COMMAND`",
                         pid);
    if (scope == 2)
        return error_new(
            PERCH_ERROR_PERMISSION,
            "no permission: Yama's ptrace_scope is 2, so attaching to process %d takes "
            "CAP_SYS_PTRACE; run perch as root",
            pid);
    return error_new(PERCH_ERROR_PERMISSION,
                     "no permission: Yama's ptrace_scope is 3, so nobody may attach to process %d; "
                     "only a reboot with a lower setting lifts that",
                     pid);
}

perch_error *access_explain(pid_t pid, const struct access_facts *facts)
{
    if (facts->yama_scope >= 3)
        return explain_yama(pid, facts->yama_scope);
    if (!(facts->attacher.effective_capabilities & (1U << CAP_SYS_PTRACE))) {
        perch_error *error = explain_credentials(pid, facts);
        if (error)
            return error;
        if (facts->yama_scope > 0)
            return explain_yama(pid, facts->yama_scope);
    }
    if (!facts->same_user_namespace)
        return error_new(PERCH_ERROR_PERMISSION,
                         "no permission: process %d is in a user namespace where perch has no "
                         "rights; run perch as root on the host",
                         pid);
    if (facts->attacher.seccomp_mode)
        return error_new(
            PERCH_ERROR_PERMISSION,
            "no permission to debug process %d: perch's own seccomp filter or a "
            "security module forbids it; start the container with --cap-add SYS_PTRACE",
            pid);
    return error_new(PERCH_ERROR_PERMISSION,
                     "no permission to debug process %d: a security module (SELinux, AppArmor, "
                     "Landlock) forbids it, or perch lacks CAP_DAC_OVERRIDE; see the audit log",
                     pid);
}

perch_error *access_explain_denial(pid_t pid, pid_t tid)
{
    struct access_facts facts = {.same_user_namespace = true};
    if (!procfs_status(tid, &facts.target) || !procfs_status(gettid(), &facts.attacher))
        return error_new(PERCH_ERROR_EXITED, "process %d has exited", pid);
    /* The kernel gives the /proc files of a process that is not dumpable to root. */
    char text[64];
    struct stat file;
    snprintf(text, sizeof text, "/proc/%d/mem", tid);
    facts.target_dumpable = stat(text, &file) != 0 || file.st_uid == facts.target.uids[1];
    /* Unlike the namespace's link, its map of ids takes no permission to read. */
    AUTO_FREE char *their_map = procfs_read(NULL, "/proc/%d/uid_map", tid);
    AUTO_FREE char *our_map = procfs_read(NULL, "/proc/self/uid_map");
    if (their_map && our_map)
        facts.same_user_namespace = strcmp(their_map, our_map) == 0;
    if (procfs_read_line(text, sizeof text, "/proc/sys/kernel/yama/ptrace_scope"))
        facts.yama_scope = (int)strtol(text, NULL, 10);
    return access_explain(pid, &facts);
}

perch_error *access_explain_tracer(pid_t pid, pid_t tracer)
{
    struct task_status thread = {.process = tracer}, owner = {.name = "a tracer"};
    if (procfs_status(tracer, &thread))
        procfs_status(thread.process, &owner);
    return error_new(PERCH_ERROR_BUSY,
                     "process %d is already traced by %s (pid %d); detach that first", pid,
                     owner.name, thread.process);
}

bool access_tracer_is_perch(pid_t tracer)
{
    /* A tracer that has vanished is no obstacle either. */
    struct task_status status;
    return !procfs_status(tracer, &status) || strcmp(status.name, TRACER_THREAD_NAME) == 0;
}

/* While a tracer comes or goes, the kernel names the real parent for an instant, so look again. */
pid_t access_tracer_of(pid_t tid)
{
    struct task_status status;
    for (int look = 0; procfs_status(tid, &status); look++) {
        if (!status.tracer || access_tracer_is_perch(status.tracer) || look == 3)
            return status.tracer;
        sleep_ns(2 * MILLISECOND);
    }
    return 0;
}

perch_error *access_check_untraced(const struct process *process)
{
    pid_t pid = process->pid;
    if (process->tid == pid && !process->first_status.tracer)
        return NULL;
    pid_t tracer = access_tracer_of(process->tid);
    return tracer && !access_tracer_is_perch(tracer) ? access_explain_tracer(pid, tracer) : NULL;
}

static bool file_has(const char *root, const char *group, const char *file, const char *word)
{
    char text[256];
    return procfs_read_line(text, sizeof text, "/sys/fs/cgroup%s%s/%s", root, group, file) &&
           strstr(text, word);
}

static perch_error *check_thawed(pid_t pid, pid_t tid)
{
    AUTO_FREE char *groups = procfs_read(NULL, "/proc/%d/cgroup", tid);
    char *rest = groups;
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *group = strchr(line, '/');
        if (!group || !group[1])
            continue;
        bool frozen =
            strstr(line, ":freezer:") && file_has("/freezer", group, "freezer.state", "FR");
        if (starts_with(line, "0::"))
            frozen = file_has("", group, "cgroup.events", "frozen 1") ||
                     file_has("/unified", group, "cgroup.events", "frozen 1");
        if (frozen)
            return error_new(PERCH_ERROR_STOPPED,
                             "process %d is in the frozen cgroup %s; thaw it first, with docker "
                             "unpause, scontrol resume or systemctl thaw",
                             pid, group);
    }
    return NULL;
}

perch_error *access_check_runnable(pid_t pid, pid_t tid)
{
    /*
     * Look several times before calling the process stopped: a CPU limiter stops and continues it
     * many times a second.
     */
    for (int look = 0; look < 100; look++) {
        struct task_stat stat;
        if (!procfs_stat(tid, &stat) || stat.state != 'T')
            return check_thawed(pid, tid);
        sleep_ns(MILLISECOND);
    }
    return error_new(PERCH_ERROR_STOPPED,
                     "process %d is stopped, so nothing can run in it; continue it first, with "
                     "`kill -CONT %d`",
                     pid, pid);
}
