/* An attachment's handle: making, polling, detaching and freeing it. */
#include "attach/attachment.h"

#include "attach/protocol.h"
#include "base/text.h"
#include "process/access.h"

perch_error *attachment_new(const struct perch_attach_options *options, perch_attachment **result)
{
    const uint32_t known =
        PERCH_ALLOW_SECCOMP | PERCH_BACKGROUND | PERCH_LOAD_ONLY | PERCH_LOAD_IN_PLACE;
    struct perch_attach_options copy;
    perch_error *error = options_copy(&copy, sizeof copy, options);
    if (error)
        return error;
    if (copy.flags & ~known)
        return error_new(PERCH_ERROR_ARGUMENT, "an attach does not take flags %#x", copy.flags);
    perch_attachment *attachment = calloc(1, sizeof *attachment);
    if (!attachment)
        return error_no_memory();
    pthread_mutex_init(&attachment->lock, NULL);
    attachment->options = copy;
    attachment->timeouts = timeouts_of(copy.timeout_ms, copy.on_wait, copy.context);
    attachment->target.process.memory_fd = -1;
    attachment->info =
        (struct perch_attachment_info){.size = sizeof attachment->info, .tool = attachment->tool};
    attachment->channel = (struct channel){.process = &attachment->target.process,
                                           .on_message = copy.on_message,
                                           .context = copy.context};
    *result = attachment;
    return NULL;
}

perch_error *attachment_open(pid_t pid, const struct perch_attach_options *options,
                             perch_attachment **result)
{
    perch_attachment *attachment = NULL;
    perch_error *error = attachment_new(options, &attachment);
    if (error)
        return error_as_refusal(error);
    struct target *target = &attachment->target;
    error = target_open(target, pid, &attachment->timeouts);
    if (!error)
        error = access_check_untraced(&target->process);
    if (!error)
        error = access_check_runnable(pid, target->process.tid);
    if (!error)
        error = process_explain(&target->process, target_check_runtime(target));
    if (error)
        perch_attachment_free(attachment);
    else
        *result = attachment;
    return error_as_refusal(error);
}

void attachment_describe(perch_attachment *attachment, const char *tool, bool rocm)
{
    text_copy(attachment->tool, sizeof attachment->tool, tool, SIZE_MAX);
    attachment->ours = true;
    attachment->info.state = PERCH_STATE_ATTACHED;
    attachment->info.attacher_pid = getpid();
    attachment->info.attacher_uid = getuid();
    attachment->info.background = attachment->options.flags & PERCH_BACKGROUND;
    attachment->info.rocm = rocm;
    attachment->info.since = (int64_t)(unix_time_ns() / SECOND);
}

static perch_error *hook_failure(const perch_attachment *attachment, const char *hook, int result,
                                 const char *text)
{
    pid_t pid = attachment->target.process.pid;
    if (attachment->info.rocm)
        return rocm_protocol.explain(pid, hook, result);
    if (*text)
        return error_new(PERCH_ERROR_TOOL_HOOK, "%s failed to %s in process %d: %s",
                         file_name(attachment->tool), hook, pid, text);
    return error_new(
        PERCH_ERROR_TOOL_HOOK,
        "%s failed to %s in process %d: perch_tool_%s returned %d, and logged no error",
        file_name(attachment->tool), hook, pid, hook, result);
}

perch_error *attachment_outcome(const perch_attachment *attachment, const struct control_head *head)
{
    pid_t pid = attachment->target.process.pid;
    char text[TEXT_SIZE];
    channel_read_text(&attachment->channel, offsetof(struct control, text), text, sizeof text);
    switch (head->outcome) {
    case OUTCOME_SUCCESS:
        return NULL;
    case OUTCOME_SYSTEM:
        return error_system((int)head->value, "process %d cannot %s", pid, text);
    case OUTCOME_NO_PROC:
        return error_new(PERCH_ERROR_TOOL_LOAD,
                         "process %d cannot see %s, and has no /proc through which to load a copy; "
                         "mount /proc in its container, or the tool at the same path",
                         pid, attachment->tool);
    case OUTCOME_LOAD_FAILED:
        return error_new(PERCH_ERROR_TOOL_LOAD, "process %d cannot load %s: %s", pid,
                         file_name(attachment->tool), text);
    case OUTCOME_ATTACH_FAILED:
        return hook_failure(attachment, "attach", (int)head->value, text);
    case OUTCOME_DETACH_FAILED:
        return hook_failure(attachment, "detach", (int)head->value, text);
    default:
        return error_new(PERCH_ERROR_STATE, "%s was detached from process %d before it had run",
                         file_name(attachment->tool), pid);
    }
}

static perch_error *detach_from_agent(perch_attachment *attachment)
{
    struct channel *channel = &attachment->channel;
    const struct timeouts *timeouts = &attachment->timeouts;
    struct wait wait = wait_begin(timeouts, timeouts->hook_ns, "the tool's detach hook");
    struct control_head head;
    /* Without a mapping of our own, the result can be read only while the agent is still there. */
    bool watch = !channel->control;
    perch_error *error = NULL;
    if (!channel_read_head(channel, &head) || head.phase < PHASE_DONE)
        error = channel_command(channel, watch ? OWNER_WATCHING : OWNER_DETACH, timeouts);
    if (error || (error = channel_await(channel, PHASE_DONE, &wait, &head)))
        return error;
    attachment->detached = true;
    error = attachment_outcome(attachment, &head);
    if (watch)
        error_discard(channel_command(channel, OWNER_DETACH, timeouts));
    return error_first(error, channel_await_exit(channel, timeouts));
}

static perch_error *already_detached(const perch_attachment *attachment)
{
    return error_new(PERCH_ERROR_STATE, "%s has been detached from process %d",
                     file_name(attachment->tool), attachment->target.process.pid);
}

perch_error *perch_detach(perch_attachment *attachment)
{
    if (!attachment)
        return error_new(PERCH_ERROR_ARGUMENT, "the attachment is NULL");
    pthread_mutex_lock(&attachment->lock);
    perch_error *error;
    if (attachment->detached)
        error = already_detached(attachment);
    else
        error = attachment->hold ? rocm_protocol.detach(attachment) : detach_from_agent(attachment);
    error = process_explain(&attachment->target.process, error);
    pthread_mutex_unlock(&attachment->lock);
    return error;
}

perch_error *perch_attachment_poll(perch_attachment *attachment)
{
    if (!attachment)
        return error_new(PERCH_ERROR_ARGUMENT, "the attachment is NULL");
    pthread_mutex_lock(&attachment->lock);
    struct channel *channel = &attachment->channel;
    bool over = attachment->detached;
    if (!over && !attachment->hold) {
        struct control_head head;
        channel_deliver_messages(channel);
        over = !channel_read_head(channel, &head) || head.phase >= PHASE_DONE;
    }
    perch_error *error = process_check(&attachment->target.process);
    if (!error && over)
        error = already_detached(attachment);
    pthread_mutex_unlock(&attachment->lock);
    return error;
}

uint64_t perch_attachment_pause_ns(const perch_attachment *attachment)
{
    return attachment->pause_ns;
}

const struct perch_attachment_info *perch_attachment_get_info(const perch_attachment *attachment)
{
    return &attachment->info;
}

void perch_attachment_free(perch_attachment *attachment)
{
    if (!attachment)
        return;
    bool must_leave = attachment->ours && !attachment->detached && !attachment->info.background;
    if (must_leave && attachment->hold)
        error_discard(rocm_protocol.detach(attachment));
    else if (must_leave && attachment->channel.control)
        error_discard(channel_command(&attachment->channel, OWNER_DETACH, &attachment->timeouts));
    if (attachment->hold)
        rocm_protocol.release(attachment->hold);
    channel_close(&attachment->channel);
    target_close(&attachment->target);
    pthread_mutex_destroy(&attachment->lock);
    free(attachment);
}
