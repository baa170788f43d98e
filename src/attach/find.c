/* Finding the tools that are in a process, whoever attached them. */
#include "attach/attachment.h"
#include "attach/rocm/rocm.h"

struct survey {
    const struct process *process;
    const struct perch_attach_options *options;
    perch_attachment **found;
    size_t count;
};

enum { MOST_ATTACHMENTS = 256 };

static perch_error *add_handle(struct survey *survey, perch_attachment **result)
{
    if (survey->count == MOST_ATTACHMENTS)
        return error_new(PERCH_ERROR_UNSUPPORTED, "process %d claims to have more than %d tools",
                         survey->process->pid, MOST_ATTACHMENTS);
    perch_error *error = attachment_new(survey->options, result);
    if (error)
        return error;
    perch_attachment **slot = array_append(&survey->found, &survey->count, sizeof(void *));
    if (!slot) {
        perch_attachment_free(*result);
        return error_no_memory();
    }
    *slot = *result;
    return process_open(&(*result)->target.process, survey->process->pid);
}

static perch_error *add_if_agent(struct survey *survey, const struct mapping *mapping)
{
    struct control_head head;
    pid_t pid = survey->process->pid, tid;
    if (!channel_peek(survey->process, mapping, &head) || head.phase == PHASE_NEW ||
        head.phase >= PHASE_DONE || !(tid = procfs_thread_by_inner_id(pid, head.agent_tid)))
        return NULL;
    if (head.version != CONTROL_VERSION)
        return error_new(
            PERCH_ERROR_UNSUPPORTED,
            "a tool in process %d was attached by a perch that speaks protocol %u, and "
            "this one speaks %d; use that release",
            pid, head.version, CONTROL_VERSION);
    perch_attachment *attachment = NULL;
    perch_error *error = add_handle(survey, &attachment);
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

static perch_error *search(struct survey *survey, const struct maps *maps)
{
    perch_error *error = NULL;
    for (size_t i = 0; !error && i < maps->count; i++)
        error = add_if_agent(survey, &maps->items[i]);
    uint64_t record = error ? 0 : rocm_find_record(survey->process, maps);
    perch_attachment *attachment = NULL;
    if (record && !(error = add_handle(survey, &attachment)))
        error = rocm_adopt(attachment, record);
    return error;
}

perch_error *perch_find_attachments(pid_t pid, const struct perch_attach_options *options,
                                    perch_attachment ***attachments, size_t *count)
{
    if (!attachments || !count)
        return error_new(PERCH_ERROR_ARGUMENT, "a required argument is NULL");
    struct process process;
    struct maps maps = {0};
    struct survey survey = {.process = &process, .options = options};
    perch_error *error = process_open(&process, pid);
    if (!error && !(error = maps_read(&maps, pid)))
        error = search(&survey, &maps);
    maps_free(&maps);
    process_close(&process);
    while (error && survey.count)
        perch_attachment_free(survey.found[--survey.count]);
    if (error)
        free(survey.found);
    *attachments = error ? NULL : survey.found;
    *count = survey.count;
    return error_as_refusal(error);
}
