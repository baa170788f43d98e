/* The files, pipes and peers behind the descriptors that a thread waits on. */
#include "threads/cause.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

enum { MOST_NAMED = 3, MOST_READ = 1024 };

bool descriptor_target(pid_t tid, int fd, char *text, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, fd);
    ssize_t length = readlink(path, text, size - 1);
    text[MAX(length, 0)] = '\0';
    return length > 0;
}

static void append_other_end(const struct waiter *waiter, const char *words, pid_t other,
                             struct wait_cause *cause)
{
    if (!other)
        return;
    cause_append(cause, " %s ", words);
    if (other == waiter->process->pid)
        cause_append(cause, "this process");
    else
        cause_append_process(cause, other);
}

static void append_pipe(const struct waiter *waiter, int fd, uint64_t inode,
                        struct wait_cause *cause)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", waiter->tid, fd);
    struct stat link;
    bool writes = lstat(path, &link) == 0 && link.st_mode & S_IWUSR;
    pid_t other = census_opener(waiter->census, inode, writes ? PIPE_READER : PIPE_WRITER,
                                waiter->process->pid);
    cause_append(cause, "pipe");
    append_other_end(waiter, writes ? "to" : "from", other, cause);
}

static void append_socket(const struct waiter *waiter, uint64_t inode, struct wait_cause *cause)
{
    uint64_t peer;
    const char *text = census_socket(waiter->census, waiter->tid, inode, &peer);
    cause_append(cause, "%s", text ? text : "socket");
    if (peer)
        append_other_end(waiter, "to", census_opener(waiter->census, peer, 0, waiter->process->pid),
                         cause);
}

/* Returns the kind of wait that it makes. */
static const char *append_descriptor(const struct waiter *waiter, int fd, struct wait_cause *cause)
{
    char target[sizeof cause->object];
    uint64_t inode;
    if (!descriptor_target(waiter->tid, fd, target, sizeof target)) {
        cause_append(cause, "descriptor %d, which is closed", fd);
        return "file";
    }
    if (sscanf(target, "pipe:[%" SCNu64, &inode) == 1) {
        append_pipe(waiter, fd, inode, cause);
        return "pipe";
    }
    if (sscanf(target, "socket:[%" SCNu64, &inode) == 1) {
        append_socket(waiter, inode, cause);
        return "socket";
    }
    if (!starts_with(target, "anon_inode:")) {
        cause_append(cause, "%s", target);
        return "file";
    }
    const char *name = strchr(target, ':') + 1;
    name += *name == '[';
    cause_append(cause, "%.*s", (int)strcspn(name, "]"), name);
    return starts_with(name, "timerfd") ? "sleep" : "poll";
}

void cause_read_descriptor(const struct waiter *waiter, struct wait_cause *cause)
{
    cause->kind = append_descriptor(waiter, (int)waiter->entry.arguments[0], cause);
    if ((int)waiter->entry.arguments[0] == STDIN_FILENO)
        cause_append(cause, " (standard input)");
}

struct descriptor_set {
    int first[MOST_NAMED];
    size_t count;
};

static void set_add(struct descriptor_set *set, int fd)
{
    if (set->count < MOST_NAMED)
        set->first[set->count] = fd;
    set->count++;
}

static void append_set(const struct waiter *waiter, const struct descriptor_set *set,
                       struct wait_cause *cause)
{
    for (size_t i = 0; i < MIN(set->count, MOST_NAMED); i++) {
        cause_append(cause, "%s", i ? ", " : "");
        append_descriptor(waiter, set->first[i], cause);
        cause_append(cause, "%s", set->first[i] == STDIN_FILENO ? " (standard input)" : "");
    }
    if (set->count > MOST_NAMED)
        cause_append(cause, " and %zu more", set->count - MOST_NAMED);
}

/* With no descriptors, these calls are how programs sleep or wait for a signal. */
static bool is_empty(uint32_t count, struct wait_cause *cause)
{
    if (!count)
        cause->kind = cause->timed ? "sleep" : "signal";
    return !count;
}

void cause_read_poll(const struct waiter *waiter, struct wait_cause *cause)
{
    struct pollfd entries[MOST_READ];
    uint32_t count = (uint32_t)waiter->entry.arguments[1], read = MIN(count, MOST_READ);
    if (is_empty(count, cause) || !space_read(&waiter->process->space, waiter->entry.arguments[0],
                                              entries, read * sizeof *entries))
        return;
    struct descriptor_set set = {0};
    for (size_t i = 0; i < read; i++)
        if (entries[i].fd >= 0)
            set_add(&set, entries[i].fd);
    if (set.count >= MOST_NAMED)
        set.count += count - read;
    append_set(waiter, &set, cause);
}

void cause_read_select(const struct waiter *waiter, struct wait_cause *cause)
{
    unsigned char bits[3][MOST_READ / 8] = {{0}};
    uint32_t count = MIN((uint32_t)waiter->entry.arguments[0], MOST_READ);
    if (is_empty(count, cause))
        return;
    for (size_t i = 0; i < COUNT_OF(bits); i++)
        if (waiter->entry.arguments[i + 1])
            space_read(&waiter->process->space, waiter->entry.arguments[i + 1], bits[i],
                       (count + 7) / 8);
    struct descriptor_set set = {0};
    for (uint32_t fd = 0; fd < count; fd++)
        if ((bits[0][fd / 8] | bits[1][fd / 8] | bits[2][fd / 8]) >> fd % 8 & 1)
            set_add(&set, (int)fd);
    append_set(waiter, &set, cause);
}

/* The kernel lists the set in no useful order, so the lowest numbers are named. */
static void set_add_sorted(struct descriptor_set *set, int fd)
{
    for (size_t i = 0; i < MIN(set->count, MOST_NAMED); i++) {
        int higher = MAX(fd, set->first[i]);
        set->first[i] = MIN(fd, set->first[i]);
        fd = higher;
    }
    set_add(set, fd);
}

void cause_read_epoll(const struct waiter *waiter, struct wait_cause *cause)
{
    AUTO_FREE char *text =
        procfs_read(NULL, "/proc/%d/fdinfo/%d", waiter->tid, (int)waiter->entry.arguments[0]);
    struct descriptor_set set = {0};
    for (const char *at = text; at && (at = strstr(at, "\ntfd:")); at++)
        set_add_sorted(&set, (int)strtol(at + strlen("\ntfd:"), NULL, 10));
    append_set(waiter, &set, cause);
}
