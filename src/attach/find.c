/* Finding the tools that are in a process, whoever attached them. */
#include "attach/attachment.h"
#include "attach/protocol.h"

struct search {
    const struct process *process;
    const struct perch_attach_options *options;
    perch_attachment **found;
    size_t count;
};

enum { MOST_ATTACHMENTS = 256 };

static perch_error *add_handle(struct search *search, perch_attachment **result)
{
    if (search->count == MOST_ATTACHMENTS)
        return error_new(PERCH_ERROR_UNSUPPORTED, "process %d claims to have more than %d tools",
                         search->process->pid, MOST_ATTACHMENTS);
    perch_error *error = attachment_new(search->options, result);
    if (error)
        return error;
    perch_attachment **slot = array_append(&search->found, &search->count, sizeof(void *));
    if (!slot) {
        perch_attachment_free(*result);
        return error_no_memory();
    }
    *slot = *result;
    return process_open(&(*result)->target.process, search->process->pid);
}

static perch_error *add_if_agent(struct search *search, const struct mapping *mapping)
{
    struct control_head head;
    pid_t pid = search->process->pid, tid;
    if (!channel_peek(search->process, mapping, &head) || head.phase == PHASE_NEW ||
        head.phase >= PHASE_DONE || !(tid = procfs_thread_by_inner_id(pid, head.agent_tid)))
        return NULL;
    if (head.version != CONTROL_VERSION)
        return error_new(
            PERCH_ERROR_UNSUPPORTED,
            "a tool in process %d was attached by a perch that speaks protocol %u, and "
            "this one speaks %d; use that release",
            pid, head.version, CONTROL_VERSION);
    perch_attachment *attachment = NULL;
    perch_error *error = add_handle(search, &attachment);
    if (error)
        return error;
    attachment->channel.address = mapping->range.start;
    attachment->channel.agent_tid = tid;
    channel_read_text(&attachment->channel, offsetof(struct control, tool), attachment->tool,
                      sizeof attachment->tool);
    struct perch_attachment_info *info = &attachment->info;
    info->state = head.phase == PHASE_ATTACHING  ? PERCH_STATE_ATTACHING
                  : head.phase == PHASE_ATTACHED ? PERCH_STATE_ATTACHED
                                                 : PERCH_STATE_DETACHING;
    info->attacher_pid = head.attacher_pid;
    info->attacher_uid = head.attacher_uid;
    info->background = head.owner == OWNER_NOBODY;
    info->rocm = head.kind == REQUEST_ROCM;
    info->since = head.since;
    return NULL;
}

static perch_error *search_maps(struct search *search, const struct maps *maps)
{
    perch_error *error = NULL;
    for (size_t i = 0; !error && i < maps->count; i++)
        error = add_if_agent(search, &maps->items[i]);
    uint64_t record = error ? 0 : rocm_protocol.find_record(search->process, maps);
    perch_attachment *attachment = NULL;
    if (record && !(error = add_handle(search, &attachment)))
        error = rocm_protocol.adopt(attachment, record);
    return error;
}

perch_error *perch_find_attachments(pid_t pid, const struct perch_attach_options *options,
                                    perch_attachment ***attachments, size_t *count)
{
    if (!attachments || !count)
        return error_new(PERCH_ERROR_ARGUMENT, "a required argument is NULL");
    struct process process;
    struct maps maps = {0};
    struct search search = {.process = &process, .options = options};
    perch_error *error = process_open(&process, pid);
    if (!error && !(error = maps_read(&maps, pid)))
        error = search_maps(&search, &maps);
    maps_free(&maps);
    process_close(&process);
    while (error && search.count)
        perch_attachment_free(search.found[--search.count]);
    if (error)
        free(search.found);
    *attachments = error ? NULL : search.found;
    *count = search.count;
    return error_as_refusal(error);
}
