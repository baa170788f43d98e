#include "patch/patcher.h"

#include "patch/arch/arch.h"

perch_error *patcher_open(struct patcher *patcher, pid_t pid, const char *tool)
{
    struct timeouts timeouts = timeouts_of(0, NULL, NULL);
    *patcher = (struct patcher){.tool = tool, .threads.process = &patcher->target.process};
    return error_as_refusal(target_open(&patcher->target, pid, &timeouts));
}

void patcher_free(struct patcher *patcher)
{
    if (!patcher->tool)
        return;
    for (size_t i = 0; i < patcher->count; i++)
        free(patcher->patches[i].name);
    for (size_t i = 0; i < patcher->module_count; i++)
        free(patcher->modules[i].name);
    free(patcher->patches);
    free(patcher->modules);
    free(patcher->excluded);
    patch_areas_free(&patcher->areas);
    target_close(&patcher->target);
    *patcher = (struct patcher){0};
}

perch_error *patcher_check_machine(void)
{
    if (machine_can_patch)
        return NULL;
    return error_as_refusal(error_new(PERCH_ERROR_UNSUPPORTED,
                                      "--patch works only on x86-64, as it has not been made safe "
                                      "on " ARCH_NAME "; without it, perch sees the calls between "
                                      "modules"));
}

static bool is_in_use(const struct patcher *patcher)
{
    const struct target *target = &patcher->target;
    struct patch_areas areas;
    bool readable =
        error_discard(patch_areas_read(&areas, &target->process, &target->maps, patcher->tool));
    bool in_use = false;
    for (size_t i = 0; readable && i < areas.count; i++)
        in_use |= patch_head_is_live(&areas.items[i].content->head, target->process.pid);
    patch_areas_free(&areas);
    return in_use;
}

/* The agent of a perch that has just been killed takes a moment to leave. */
perch_error *patcher_clean_up(struct patcher *patcher)
{
    for (uint64_t started = now_ns(); is_in_use(patcher) && now_ns() - started < SECOND;)
        sleep_ns(10 * MILLISECOND);
    return patches_restore(&patcher->threads, &patcher->target.maps, 0, &patcher->left_by_another);
}

perch_error *patcher_restore(struct patcher *patcher)
{
    if (!patcher->agent_tid)
        return NULL;
    const struct process *process = &patcher->target.process;
    patcher->threads.already_held = 0;
    patcher->threads.longest_pause = 0;
    perch_error *error = patches_restore(&patcher->threads, &patcher->target.maps,
                                         patcher->agent_tid, &patcher->restored);
    patcher->restore_pause = patcher->threads.longest_pause;
    patcher->agent_tid = 0;
    if (!error && error_discard(process_check(process)))
        patcher->lost = patcher->written - MIN(patcher->written, patcher->restored);
    if (!error)
        return NULL;
    perch_error *explained = NULL;
    if (error_discard(process_check_patiently(process, 20 * MILLISECOND)))
        explained = error_new(perch_error_code(error),
                              "the code of process %d is still patched, and passes calls on "
                              "unharmed, until `perch detach -p %d` restores it: %s",
                              process->pid, process->pid, perch_error_message(error));
    perch_error_free(error);
    return explained;
}
