#include "attach/channel.h"

#include "attach/robust_futex.h"
#include "base/text.h"
#include "process/access.h"
#include "session/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define CONTROL_PATH "/memfd:" CONTROL_NAME

/*
 * The target chooses what the descriptor is, and we may be root: it must not get us to open a
 * device, write to somebody's file, or map one that it can shrink under us.
 */
static perch_error *open_shared(const struct channel *channel, int number, size_t size, int *fd)
{
    char path[64], link[64] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", channel->agent_tid, number);
    AUTO_CLOSE int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0 && errno != ENOENT)
        return error_system(errno, "cannot open %s", path);
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", handle);
    struct stat file;
    if (fstat(handle, &file) == 0 && S_ISREG(file.st_mode) &&
        readlink(path, link, sizeof link - 1) > 0 && strcmp(link, CONTROL_PATH " (deleted)") == 0) {
        *fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
        if (*fd < 0)
            return error_system(errno, "cannot open the memory that the target shares");
        /* A mapping of huge pages would be rounded up, past the room that we reserve for it. */
        struct statfs system;
        int seals = fstatfs(*fd, &system) == 0 && system.f_type == TMPFS_MAGIC
                        ? fcntl(*fd, F_GET_SEALS)
                        : -1;
        if (seals >= 0 && seals & F_SEAL_SHRINK && fstat(*fd, &file) == 0 &&
            (size_t)file.st_size >= size)
            return NULL;
    }
    return error_system(EBADF, "process %d closed the agent's descriptor; try again",
                        channel->process->pid);
}

perch_error *channel_map(struct channel *channel, const struct ticket *ticket, size_t size,
                         bool background)
{
    AUTO_CLOSE int fd = -1;
    perch_error *error = open_shared(channel, ticket->fd, size, &fd);
    if (error)
        return error_first(channel_check(channel), error);
    const int access = PROT_READ | PROT_WRITE;
    size_t whole = page_size() + size;
    char *link = mmap(NULL, whole, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (link == MAP_FAILED)
        return error_system(errno, "cannot map %zu bytes", whole);
    void *shared = mmap(link + page_size(), size, access, MAP_SHARED | MAP_FIXED, fd, 0);
    if (shared == MAP_FAILED) {
        error = error_system(errno, "cannot map the memory that the target shares");
        munmap(link, whole);
        return error;
    }
    channel->control = shared;
    channel->size = size;
    channel->address = ticket->address;
    if (background)
        channel->control->head.owner = OWNER_NOBODY;
    else
        channel->kept = !(error = robust_futex_add(channel->control));
    return error;
}

void channel_close(struct channel *channel)
{
    if (channel->kept)
        robust_futex_remove(channel->control);
    if (channel->control)
        munmap((char *)channel->control - page_size(), page_size() + channel->size);
    channel->control = NULL;
    channel->kept = false;
}

static bool read_at(const struct channel *channel, size_t offset, void *buffer, size_t size)
{
    if (!channel->control)
        return space_read(&channel->process->space, channel->address + offset, buffer, size);
    memcpy(buffer, (char *)channel->control + offset, size);
    atomic_thread_fence(memory_order_acquire);
    return true;
}

/*
 * The agent writes its results before the phase. Reading twice makes sure that the results are at
 * least as new as the phase that the first read saw.
 */
bool channel_read_head(const struct channel *channel, struct control_head *head)
{
    if (!read_at(channel, 0, head, sizeof *head))
        return false;
    uint32_t phase = head->phase;
    bool read = read_at(channel, 0, head, sizeof *head);
    head->phase = phase;
    return read && head->magic == CONTROL_MAGIC;
}

bool channel_peek(const struct process *process, const struct mapping *mapping,
                  struct control_head *head)
{
    struct channel channel = {.process = process, .address = mapping->range.start};
    return mapping->offset == 0 && strcmp(mapping->path, CONTROL_PATH) == 0 &&
           channel_read_head(&channel, head);
}

void channel_read_text(const struct channel *channel, size_t offset, char *text, size_t size)
{
    if (!read_at(channel, offset, text, size))
        text[0] = '\0';
    text[size - 1] = '\0';
    text_clean(text);
}

perch_error *channel_submit(struct channel *channel)
{
    uint32_t phase = PHASE_NEW;
    if (!atomic_compare_exchange_strong(&channel->control->head.phase, &phase, PHASE_ATTACHING))
        return error_new(PERCH_ERROR_TIMEOUT,
                         "perch was held up, and the agent in process %d left; try again",
                         channel->process->pid);
    futex_wake(&channel->control->head.phase);
    return NULL;
}

static void report_loss(const struct channel *channel, uint64_t count)
{
    char text[64];
    snprintf(text, sizeof text, "%" PRIu64 " messages of the tool were lost", count);
    if (count)
        channel->on_message(channel->context, PERCH_LOG_WARNING, text);
}

void channel_deliver_messages(struct channel *channel)
{
    struct control_head head;
    if (!channel->on_message || !channel_read_head(channel, &head) ||
        head.message_count <= channel->messages_read)
        return;
    uint64_t waiting = head.message_count - channel->messages_read;
    uint64_t lost = waiting - MIN(waiting, MESSAGE_SLOTS);
    channel->messages_read += lost;
    for (; channel->messages_read < head.message_count; channel->messages_read++) {
        uint64_t number = channel->messages_read + 1, before, after;
        size_t at =
            offsetof(struct control, messages) + number % MESSAGE_SLOTS * sizeof(struct message);
        struct message message;
        if (!read_at(channel, at, &before, sizeof before) || before < number ||
            !read_at(channel, at, &message, sizeof message) ||
            !read_at(channel, at, &after, sizeof after))
            break;
        if (after != number) {
            lost++;
            continue;
        }
        report_loss(channel, lost);
        lost = 0;
        message.text[MESSAGE_SIZE - 1] = '\0';
        channel->on_message(channel->context, MIN(message.level, PERCH_LOG_DEBUG),
                            text_clean(message.text));
    }
    report_loss(channel, lost);
}

static bool agent_lives(const struct channel *channel)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d", channel->process->pid, channel->agent_tid);
    return access(path, F_OK) == 0;
}

perch_error *channel_check(struct channel *channel)
{
    bool lives = agent_lives(channel);
    struct control_head head;
    if (lives || (channel_read_head(channel, &head) && head.phase >= PHASE_DONE))
        return process_check(channel->process);
    perch_error *error = process_check_patiently(channel->process, 200 * MILLISECOND);
    return error ? error
                 : error_new(PERCH_ERROR_TOOL_HOOK,
                             "the agent's thread in process %d ended before its work was done",
                             channel->process->pid);
}

perch_error *channel_await(struct channel *channel, enum phase phase, struct wait *wait,
                           struct control_head *head)
{
    for (;;) {
        uint32_t events = channel->control ? atomic_load(&channel->control->head.events) : 0;
        bool readable = channel_read_head(channel, head);
        channel_deliver_messages(channel);
        if (readable && head->phase >= phase)
            return NULL;
        perch_error *error = wait_elapsed(wait) > MILLISECOND ? channel_check(channel) : NULL;
        if (error || (error = channel->control ? wait_check(wait) : wait_nap(wait)))
            return error;
        if (channel->control)
            futex_wait(&channel->control->head.events, events, wait_slice(wait));
    }
}

struct nudge {
    struct tracer tracer;
    const struct channel *channel;
    const struct timeouts *timeouts;
};

/*
 * We cannot wake the agent's futex without a mapping of our own. A ptrace stop restarts its wait
 * instead, and it then sees the new command.
 */
static perch_error *nudge_job(void *argument)
{
    struct nudge *nudge = argument;
    struct tracee *tracee = &nudge->tracer.tracee;
    struct wait wait = wait_begin(nudge->timeouts, nudge->timeouts->step_ns, "another perch");
    for (;;) {
        pid_t tracer = 0;
        perch_error *error =
            tracee_seize(tracee, nudge->channel->process, nudge->channel->agent_tid, &tracer);
        if (!tracer || !access_tracer_is_perch(tracer) || !error_discard(wait_nap(&wait))) {
            tracee_release(tracee, nudge->timeouts);
            return error;
        }
        perch_error_free(error);
    }
}

perch_error *channel_command(struct channel *channel, uint32_t owner,
                             const struct timeouts *timeouts)
{
    if (channel->control) {
        atomic_store(&channel->control->head.owner, owner);
        futex_wake(&channel->control->head.owner);
        return NULL;
    }
    /* Once the agent has left, other memory may lie at this address. */
    struct control_head head;
    if (!agent_lives(channel) || !channel_read_head(channel, &head))
        return error_new(PERCH_ERROR_STATE, "the tool has been detached already");
    perch_error *error =
        process_write(channel->process, channel->address + offsetof(struct control, head.owner),
                      &owner, sizeof owner);
    struct nudge nudge = {.channel = channel, .timeouts = timeouts};
    if (!error)
        error = tracer_run(&nudge.tracer, nudge_job, &nudge);
    /* The agent may have seen the word by itself, and left. */
    if (perch_error_code(error) != PERCH_ERROR_EXITED)
        return error;
    perch_error_free(error);
    return process_check(channel->process);
}

perch_error *channel_await_exit(struct channel *channel, const struct timeouts *timeouts)
{
    struct wait wait = wait_begin(timeouts, timeouts->step_ns, "the agent's thread to end");
    perch_error *error = NULL;
    while (!error && agent_lives(channel))
        error = wait_nap(&wait);
    return error;
}
