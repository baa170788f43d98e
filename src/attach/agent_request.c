#include "attach/agent_request.h"

#include "attach/guard.h"

#include <stdio.h>
#include <sys/mman.h>

#define PAYLOAD_AT align_up(sizeof(struct control), 16)

uint64_t agent_request_add(struct agent_request *request, const void *bytes, size_t size)
{
    size_t at = align_up(request->payload_size, 16);
    char *grown = realloc(request->payload, at + size + 1);
    if (!grown) {
        request->out_of_memory = true;
        return 0;
    }
    memset(grown + request->payload_size, 0, at - request->payload_size);
    memcpy(grown + at, bytes, size);
    request->payload = grown;
    request->payload_size = at + size;
    return PAYLOAD_AT + at;
}

enum rivalry { NO_RIVAL, RIVAL_PASSING, RIVAL_STAYING };

/* Looks for another attachment of the same tool, which may belong to another release's agent. */
static enum rivalry find_rival(const perch_attachment *attachment, const struct maps *maps,
                               uint64_t identity, struct control_head *head)
{
    const struct process *process = &attachment->target.process;
    for (size_t i = 0; identity && i < maps->count; i++) {
        if (maps->items[i].range.start == attachment->channel.address ||
            !channel_peek(process, &maps->items[i], head) || head->identity != identity ||
            head->phase >= PHASE_DONE || !procfs_thread_by_inner_id(process->pid, head->agent_tid))
            continue;
        bool leaving = head->owner & OWNER_DIED || head->owner == OWNER_DETACH ||
                       head->owner == OWNER_WATCHING || head->kind == REQUEST_LOAD;
        return leaving || head->phase == PHASE_NEW ? RIVAL_PASSING : RIVAL_STAYING;
    }
    return NO_RIVAL;
}

static perch_error *rival_error(const perch_attachment *attachment, enum rivalry rivalry,
                                const struct control_head *head)
{
    pid_t pid = attachment->target.process.pid;
    const char *name = attachment->info.rocm ? "a ROCm tool" : file_name(attachment->tool);
    if (rivalry == RIVAL_PASSING)
        return error_new(PERCH_ERROR_BUSY,
                         "%s is still busy with an earlier attach or detach in process %d; see "
                         "`perch status -p %d`",
                         name, pid, pid);
    return error_new(
        PERCH_ERROR_BUSY,
        "%s is already attached to process %d, by pid %d; `perch detach -p %d` ends that", name,
        pid, head->attacher_pid, pid);
}

/*
 * With a control block of our own, first publish the identity and then look: of two attachers that
 * race, at least one sees the other, and steps back for a moment.
 */
static perch_error *await_turn(perch_attachment *attachment, uint64_t identity, uint64_t limit)
{
    struct control *own = attachment->channel.control;
    struct wait wait = wait_begin(&attachment->timeouts, limit, "an earlier attachment to end");
    for (bool stale = own;; stale = true) {
        struct maps maps = {0};
        struct control_head head;
        if (own)
            atomic_store(&own->head.identity, identity);
        perch_error *error =
            stale && identity ? maps_read(&maps, attachment->target.process.pid) : NULL;
        enum rivalry rivalry =
            find_rival(attachment, stale ? &maps : &attachment->target.maps, identity, &head);
        maps_free(&maps);
        if (error || rivalry == NO_RIVAL)
            return error;
        if (own)
            atomic_store(&own->head.identity, 0);
        if (rivalry == RIVAL_STAYING || !error_discard(wait_nap(&wait)))
            return rival_error(attachment, rivalry, &head);
        sleep_ns(now_ns() % MILLISECOND);
    }
}

/* Completes the request, and returns how much shared memory it takes. */
static size_t lay_out(struct agent_request *request)
{
    size_t size = align_up(PAYLOAD_AT + request->payload_size, page_size());
    if (request->copy) {
        request->wire.image_at = size;
        request->wire.image_size = request->copy->size;
        size += align_up(request->copy->size, page_size());
    }
    if (request->extras.stream_size)
        request->wire.stream_at = size;
    return size + align_up(request->extras.stream_size, page_size());
}

static perch_error *fill(const struct agent_request *request, const perch_attachment *attachment)
{
    struct control *control = attachment->channel.control;
    control->head.version = CONTROL_VERSION;
    control->head.kind = request->kind;
    control->head.since = attachment->info.since;
    control->head.attacher_pid = attachment->info.attacher_pid;
    control->head.attacher_uid = attachment->info.attacher_uid;
    snprintf(control->tool, sizeof control->tool, "%s", attachment->tool);
    control->request = request->wire;
    if (request->payload)
        memcpy((char *)control + PAYLOAD_AT, request->payload, request->payload_size);
    atomic_thread_fence(memory_order_release);
    control->head.magic = CONTROL_MAGIC;
    return request->copy ? tool_file_copy(request->copy, (char *)control + request->wire.image_at)
                         : NULL;
}

static perch_error *start_agent(struct agent_request *request, perch_attachment *attachment)
{
    struct injection injection = {
        .shared_size = lay_out(request),
        .allow_seccomp =
            attachment->options.flags & PERCH_ALLOW_SECCOMP || request->kind == REQUEST_ROCM,
        .dry_run = request->dry_run,
        .extra_calls = request->extras.calls,
        .extra_call_count = request->extras.call_count,
        .held = request->extras.held,
    };
    perch_error *error = inject_agent(&attachment->target, &attachment->timeouts, &injection);
    attachment->pause_ns = injection.pause_ns;
    if (error || request->dry_run)
        return error;
    attachment->channel.agent_tid = injection.agent_tid;
    return channel_map(&attachment->channel, &injection.ticket, injection.shared_size,
                       attachment->info.background);
}

static perch_error *carry_out(struct agent_request *request, perch_attachment *attachment)
{
    struct channel *channel = &attachment->channel;
    const struct timeouts *timeouts = &attachment->timeouts;
    perch_error *error = fill(request, attachment);
    if (error || (error = await_turn(attachment, request->identity, SECOND / 2)))
        return error;
    bool is_function = request->kind == REQUEST_CALL || request->kind == REQUEST_ROCM;
    struct wait wait = wait_begin(timeouts, timeouts->hook_ns,
                                  request->kind == REQUEST_CALL ? "the function to return"
                                                                : "the tool to load and attach");
    struct control_head head;
    error = is_function ? guard_submit(channel, &wait) : channel_submit(channel);
    if (error || (error = channel_await(channel, PHASE_ATTACHED, &wait, &head)))
        return error;
    request->result = (uint64_t)head.value;
    /* Somebody may have detached it already, which does not undo the attach's success. */
    return head.outcome == OUTCOME_DETACH_FAILED ? NULL : attachment_outcome(attachment, &head);
}

/* A hook that is still running cannot be ended. Its detach follows whenever it returns. */
static void withdraw(perch_attachment *attachment, const perch_error *cause)
{
    struct channel *channel = &attachment->channel;
    error_discard(channel_command(channel, OWNER_DETACH, &attachment->timeouts));
    error_discard(channel_submit(channel));
    enum perch_code code = perch_error_code(cause);
    if (code != PERCH_ERROR_TIMEOUT && code != PERCH_ERROR_CANCELLED)
        error_discard(channel_await_exit(channel, &attachment->timeouts));
}

static perch_error *run(struct agent_request *request, perch_attachment *attachment)
{
    if (request->out_of_memory)
        return error_no_memory();
    perch_error *error =
        error_as_refusal(await_turn(attachment, request->identity, attachment->timeouts.step_ns));
    if (!error)
        error = start_agent(request, attachment);
    if (!error && !request->dry_run)
        error = carry_out(request, attachment);
    char *shared = (char *)attachment->channel.control;
    if (error && shared)
        withdraw(attachment, error);
    if (error || !shared)
        return process_explain(&attachment->target.process, error);
    if (request->copy)
        madvise(shared + request->wire.image_at, request->copy->size, MADV_REMOVE);
    if (request->wire.stream_at)
        attachment->stream = shared + request->wire.stream_at;
    return NULL;
}

perch_error *agent_request_run(struct agent_request *request, perch_attachment *attachment)
{
    perch_error *error = run(request, attachment);
    free(request->payload);
    return error;
}
