/* Who holds the lock on a file that a thread has asked for. */
#include "base/wait.h"
#include "threads/cause.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/syscall.h>

#define LONGEST_SEARCH SECOND

/*
 * The kernel lists each lock, and below it, after "->", the requests that it blocks. Requests of
 * open files carry no pid, so the answer counts only if all that could be the waiter's agree.
 */
pid_t file_lock_holder(char *locks, pid_t waiter, uint64_t inode)
{
    pid_t above = 0, found = 0;
    for (const char *line; (line = strsep(&locks, "\n"));) {
        const char *arrow = strstr(line, "->"), *colon = strchr(line, ':');
        pid_t pid = 0;
        uint64_t its_inode = 0;
        if (colon)
            sscanf(arrow ? arrow + 2 : colon + 1, "%*s %*s %*s %9d %*x:%*x:%" SCNu64, &pid,
                   &its_inode);
        if (!arrow) {
            above = pid;
        } else if (pid == waiter && its_inode == inode) {
            if (found && found != above)
                return 0;
            found = above;
        }
    }
    return found;
}

/* Asking the file itself could hang, if its server is the reason for the wait. */
static uint64_t inode_of(pid_t tid, int fd)
{
    char info[256];
    procfs_read_line(info, sizeof info, "/proc/%d/fdinfo/%d", tid, fd);
    const char *line = strstr(info, "\nino:");
    return line ? strtoull(line + strlen("\nino:"), NULL, 10) : 0;
}

static bool holds_lock(pid_t pid, const char *path, const char *type)
{
    struct pid_list descriptors;
    procfs_list(&descriptors, "/proc/%d/fd", pid);
    bool found = false;
    for (size_t i = 0; i < descriptors.count && !found; i++) {
        char text[1024];
        found =
            descriptor_target(pid, descriptors.ids[i], text, sizeof text) &&
            strcmp(text, path) == 0 &&
            procfs_read_line(text, sizeof text, "/proc/%d/fdinfo/%d", pid, descriptors.ids[i]) &&
            strstr(text, type);
    }
    pid_list_free(&descriptors);
    return found;
}

/* The one process that has such a lock through one of its descriptors, or 0. */
static pid_t search_for_holder(const char *path, const char *type)
{
    uint64_t deadline = now_ns() + LONGEST_SEARCH;
    struct pid_list processes;
    procfs_list(&processes, "/proc");
    pid_t found = 0;
    size_t holders = 0, left = processes.count;
    for (; left > 0 && now_ns() < deadline; left--)
        if (holds_lock(processes.ids[left - 1], path, type)) {
            found = processes.ids[left - 1];
            holders++;
        }
    pid_list_free(&processes);
    return holders == 1 && !left ? found : 0;
}

void cause_read_file_lock(const struct waiter *waiter, struct wait_cause *cause)
{
    const struct kernel_entry *entry = &waiter->entry;
    char path[1024];
    descriptor_target(waiter->tid, (int)entry->arguments[0], path, sizeof path);
    cause->kind = "file lock";
    cause_append(cause, "lock on %s", path);

    bool whole_file = entry->call == SYS_flock;
    bool of_open_file = !whole_file && (int)entry->arguments[1] == F_OFD_SETLKW;
    AUTO_FREE char *locks = procfs_read(NULL, "/proc/locks");
    pid_t holder = file_lock_holder(locks, of_open_file ? -1 : waiter->process->pid,
                                    inode_of(waiter->tid, (int)entry->arguments[0]));
    /* A lock from flock keeps the pid of whoever took it, who may have passed it on and exited. */
    if (holder < 0 || (whole_file && !(holder && holds_lock(holder, path, "FLOCK"))))
        holder = search_for_holder(path, whole_file ? "FLOCK" : "OFDLCK");
    cause->holder_pid = holder;
}
