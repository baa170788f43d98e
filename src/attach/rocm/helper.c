/* A ROCm tool on ROCm's helper thread, and the record that it leaves in the target. */
#include "attach/rocm/rocm.h"
#include "base/log.h"
#include "base/text.h"
#include "session/picker.h"
#include "session/remote.h"

#define RECORD_MAGIC UINT64_C(0x6d636f7268637270)

enum { LARGEST_RECORD = 8 * MIB };

/* Starts an anonymous mapping in the target, and must stay the same between releases. */
struct record {
    uint64_t magic, size;
    uint64_t start_time; /* with the next, tells the process from a child that inherited this */
    int32_t inner_pid, attacher_pid;
    uint32_t attacher_uid, unused;
    int64_t since;
    char tools[NAME_SIZE];
    /* The trampoline and the environment follow. */
};

struct protocol_hold {
    struct borrow *borrow; /* keeps the helper thread traced, which shuts other attachers out */
    struct rocm_host host;
    uint64_t record, record_size;
};

struct job {
    perch_attachment *attachment;
    struct record *record; /* for an attach */
    bool dry_run;
};

uint64_t rocm_find_record(const struct process *process, const struct maps *maps)
{
    for (size_t i = 0; i < maps->count; i++) {
        const struct mapping *mapping = &maps->items[i];
        struct range range = mapping->range;
        if (!mapping->executable || mapping->writable || *mapping->path ||
            range.end - range.start > LARGEST_RECORD)
            continue;
        /* The kernel may have merged the mapping with a neighbour. */
        for (uint64_t page = range.start; page < range.end; page += page_size()) {
            struct record record;
            if (space_read(&process->space, page, &record, offsetof(struct record, tools)) &&
                record.magic == RECORD_MAGIC && record.start_time == process->start_time &&
                record.size <= range.end - page &&
                record.inner_pid == process->first_status.inner_id)
                return page;
        }
    }
    return 0;
}

static bool is_held(const struct protocol_hold *hold)
{
    return borrow_tracee(hold->borrow)->state != TRACEE_FREE;
}

/* A filter that we may not read is no cause to refuse: the program has asked to be attached to. */
static perch_error *vet_sandbox(struct borrow *borrow, void *context)
{
    (void)context;
    return remote_check_sandbox(borrow, true);
}

static perch_error *stop_helper(struct protocol_hold *hold)
{
    return pick_thread(hold->borrow, &(struct pick){.thread = hold->host.thread,
                                                    .exclusive = true,
                                                    .at_home = true,
                                                    .vet = vet_sandbox});
}

static perch_error *call_entry(struct protocol_hold *hold, uint64_t trampoline, bool attach)
{
    struct remote_call call = {
        .trampoline = trampoline,
        .function = attach ? hold->host.attach : hold->host.detach,
        .errno_function = hold->host.errno_function,
        .arguments = {trampoline + align_up(trampoline_size(), 16),
                      hold->record + offsetof(struct record, tools)},
        .what = attach ? "the ROCm tool to attach" : "the ROCm tool to detach",
    };
    perch_error *error = remote_call(hold->borrow, &call);
    if (error || (int)call.result == 0)
        return error;
    return rocm_explain(hold->borrow->target->process.pid, attach ? "attach" : "detach",
                        (int)call.result);
}

/*
 * The record holds the trampoline, so it stays mapped if the thread was abandoned in the middle of
 * a call.
 */
static perch_error *remove_record(struct protocol_hold *hold)
{
    if (!is_held(hold))
        return NULL;
    uint64_t record = hold->record;
    hold->record = 0;
    return remote_unmap(hold->borrow, record, hold->record_size);
}

/* Another release may have written the record, so its trampoline is not used. */
static perch_error *detach_orphan(struct protocol_hold *hold)
{
    uint64_t trampoline;
    perch_error *error = remote_map_code(hold->borrow, trampoline_size(), trampoline_start,
                                         trampoline_size(), &trampoline);
    if (error)
        return error;
    error = call_entry(hold, trampoline, false);
    if (is_held(hold))
        error = error_first(error, remote_unmap(hold->borrow, trampoline, trampoline_size()));
    return error_first(error, remove_record(hold));
}

static bool read_record(const struct process *process, struct protocol_hold *hold,
                        struct record *record)
{
    if (!hold->record || !space_read(&process->space, hold->record, record, sizeof *record) ||
        record->magic != RECORD_MAGIC)
        return false;
    hold->record_size = record->size;
    return true;
}

/*
 * An attacher traces the helper thread for as long as it lives. We trace it now, so any record
 * belongs to an attacher that has gone.
 */
static perch_error *clear_predecessor(struct protocol_hold *hold)
{
    const struct target *target = hold->borrow->target;
    struct record old;
    hold->record = rocm_find_record(&target->process, &target->maps);
    if (!read_record(&target->process, hold, &old))
        return NULL;
    log_line(PERCH_LOG_WARNING, "process %d: first detaching the tool that pid %d left attached",
             target->process.pid, old.attacher_pid);
    perch_error *error = detach_orphan(hold);
    if (perch_error_code(error) != PERCH_ERROR_TOOL_HOOK)
        return error;
    perch_error_free(error);
    return NULL;
}

static perch_error *attach_job(void *argument)
{
    struct job *job = argument;
    struct protocol_hold *hold = job->attachment->hold;
    perch_error *error = stop_helper(hold);
    if (error || job->dry_run)
        return error_first(error_as_refusal(error), borrow_give_back(hold->borrow, false));
    error = clear_predecessor(hold);
    hold->record_size = job->record->size;
    if (!error)
        error = remote_map_code(hold->borrow, hold->record_size, job->record, hold->record_size,
                                &hold->record);
    if (!error && (error = call_entry(hold, hold->record + sizeof(struct record), true)))
        error = error_first(error, remove_record(hold));
    bool keep = !error && !job->attachment->info.background;
    return error_first(error, borrow_give_back(hold->borrow, keep));
}

static perch_error *detach_job(void *argument)
{
    perch_attachment *attachment = argument;
    struct protocol_hold *hold = attachment->hold;
    bool own_record = attachment->ours && is_held(hold);
    struct record record;
    perch_error *error = stop_helper(hold);
    if (!error && !read_record(&attachment->target.process, hold, &record))
        error = error_new(PERCH_ERROR_STATE, "the ROCm tool has been detached already");
    else if (!error && !own_record)
        error = detach_orphan(hold);
    else if (!error) {
        error = call_entry(hold, hold->record + sizeof record, false);
        error = error_first(error, remove_record(hold));
    }
    attachment->detached = !hold->record;
    return error_first(error, borrow_give_back(hold->borrow, false));
}

static struct record *make_record(const perch_attachment *attachment, const char *tools,
                                  const char *environment, size_t environment_size)
{
    size_t code_size = align_up(trampoline_size(), 16);
    size_t size = sizeof(struct record) + code_size + environment_size;
    struct record *record = calloc(1, size);
    if (!record)
        return NULL;
    const struct process *process = &attachment->target.process;
    *record = (struct record){.magic = RECORD_MAGIC,
                              .size = size,
                              .start_time = process->start_time,
                              .inner_pid = process->first_status.inner_id,
                              .attacher_pid = attachment->info.attacher_pid,
                              .attacher_uid = attachment->info.attacher_uid,
                              .since = attachment->info.since};
    memcpy(record->tools, tools, strlen(tools) + 1);
    memcpy(record + 1, trampoline_start, trampoline_size());
    memcpy((char *)(record + 1) + code_size, environment, environment_size);
    return record;
}

static perch_error *make_hold(perch_attachment *attachment, const struct protocol_hold *facts)
{
    struct protocol_hold *hold = attachment->hold = malloc(sizeof *hold);
    if (!hold)
        return error_no_memory();
    *hold = *facts;
    return NULL;
}

static perch_error *run_job(perch_attachment *attachment, tracer_job *job, void *argument)
{
    struct protocol_hold *hold = attachment->hold;
    if (!hold->borrow && !(hold->borrow = borrow_new(&attachment->target, &attachment->timeouts)))
        return error_no_memory();
    return process_explain(&attachment->target.process,
                           tracer_run(&hold->borrow->tracer, job, argument));
}

perch_error *rocm_attach_on_helper(perch_attachment *attachment, const struct rocm_host *host,
                                   const char *tools, const char *environment, size_t size,
                                   bool dry_run)
{
    AUTO_FREE struct record *record = make_record(attachment, tools, environment, size);
    perch_error *error =
        record ? make_hold(attachment, &(struct protocol_hold){.host = *host}) : error_no_memory();
    return error ? error
                 : run_job(attachment, attach_job, &(struct job){attachment, record, dry_run});
}

perch_error *rocm_detach(perch_attachment *attachment)
{
    return run_job(attachment, detach_job, attachment);
}

perch_error *rocm_adopt(perch_attachment *attachment, uint64_t address)
{
    struct target *target = &attachment->target;
    struct protocol_hold facts = {.record = address};
    struct record record = {0};
    perch_error *error = target_refresh(target, &attachment->timeouts);
    if (error || (error = rocm_find_host(target, &facts.host)))
        return error;
    read_record(&target->process, &facts, &record);
    text_copy(attachment->tool, sizeof attachment->tool, record.tools, sizeof record.tools);
    struct task_status helper;
    attachment->info.state = PERCH_STATE_ATTACHED;
    attachment->info.attacher_pid = record.attacher_pid;
    attachment->info.attacher_uid = record.attacher_uid;
    attachment->info.background = !procfs_status(facts.host.thread, &helper) || !helper.tracer;
    attachment->info.rocm = true;
    attachment->info.since = record.since;
    return make_hold(attachment, &facts);
}

static perch_error *release_job(void *borrow)
{
    borrow_abandon(borrow);
    return NULL;
}

void rocm_release(struct protocol_hold *hold)
{
    if (hold->borrow && hold->borrow->tracer.alive)
        error_discard(tracer_run(&hold->borrow->tracer, release_job, hold->borrow));
    free(hold->borrow);
    free(hold);
}
