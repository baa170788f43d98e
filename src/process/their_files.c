#include "process/their_files.h"

#include "process/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

/* openat2, which the headers of older systems lack. */
enum { NEWER_OPENAT2 = 437, NEWER_RESOLVE_IN_ROOT = 0x10 };

int their_file_find(pid_t tid, const char *path)
{
    char start[64];
    snprintf(start, sizeof start, "/proc/%d/%s", tid, *path == '/' ? "root" : "cwd");
    AUTO_CLOSE int folder = open(start, O_PATH | O_CLOEXEC);
    if (folder < 0)
        return -1;
    const int flags = O_PATH | O_CLOEXEC;
    if (*path == '/') {
        /* Otherwise a link to an absolute path would lead out of the container, into our root. */
        uint64_t how[] = {(uint64_t)flags, 0, NEWER_RESOLVE_IN_ROOT};
        int fd = (int)syscall(NEWER_OPENAT2, folder, path, how, sizeof how);
        if (fd >= 0 || errno == ENOENT || errno == ENOTDIR)
            return fd;
    }
    path += strspn(path, "/");
    return openat(folder, *path ? path : ".", flags);
}

int their_file_open(pid_t tid, const char *path)
{
    struct stat file;
    int fd = their_file_find(tid, path);
    if (fd < 0 || fstat(fd, &file) != 0 || !S_ISREG(file.st_mode))
        return fd;
    AUTO_CLOSE int found = fd;
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", found);
    return open(link, O_RDONLY | O_CLOEXEC);
}

struct reader {
    pid_t tid;
    uid_t user;
    gid_t group;
    const char *other_groups; /* the numbers on the Groups line of the thread's status */
};

static bool is_in_group(const struct reader *reader, gid_t group)
{
    char *end;
    for (const char *at = reader->other_groups;; at = end) {
        unsigned long number = strtoul(at, &end, 10);
        if (end == at)
            return group == reader->group;
        if (number == group)
            return true;
    }
}

/* `right` is S_IROTH or S_IXOTH. */
static bool lacks_right(const struct reader *reader, const char *path, mode_t right)
{
    struct stat file;
    AUTO_CLOSE int fd = their_file_find(reader->tid, path);
    if (fd < 0 || fstat(fd, &file) != 0)
        return false;
    int shift = file.st_uid == reader->user ? 6 : is_in_group(reader, file.st_gid) ? 3 : 0;
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return !(file.st_mode & right << shift) &&
           getxattr(link, "system.posix_acl_access", NULL, 0) < 0;
}

bool their_file_is_forbidden(pid_t tid, const char *path)
{
    const uint64_t overriding = 1 << CAP_DAC_OVERRIDE | 1 << CAP_DAC_READ_SEARCH;
    struct task_status status;
    AUTO_FREE char *text = procfs_read(NULL, "/proc/%d/status", tid);
    const char *groups = text ? strstr(text, "\nGroups:") : NULL;
    if (!groups || !procfs_status(tid, &status) || status.effective_capabilities & overriding)
        return false;
    struct reader reader = {tid, status.uids[1], status.gids[1], groups + strlen("\nGroups:")};
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%.*s", (int)(slash + 1 - path), path);
        if (lacks_right(&reader, folder, S_IXOTH))
            return true;
    }
    return lacks_right(&reader, path, S_IROTH);
}
