#include "collect/patching.h"

enum { MOST_NAMED = 12, LONGEST_NAMED = 100 };

perch_error *patching_choose(struct collector *collector, struct patcher *patcher, const char *tool,
                             struct chooser *chooser)
{
    perch_error *error = patcher_check_machine();
    if (error || (error = patcher_open(patcher, collector->pid, tool)))
        return error;
    patcher->threads.already_held = collector->held ? collector->pid : 0;
    if (!(error = patcher_clean_up(patcher)))
        patcher_choose(patcher, chooser);
    return error;
}

perch_error *patching_apply(struct collector *collector, struct patcher *patcher)
{
    const perch_attachment *attachment = collector->attachment;
    const struct stream_head *head = attachment->stream;
    perch_error *error =
        patcher_apply(patcher, head->patch_hook, attachment->channel.control->head.agent_tid);
    if (patcher->written)
        collector->force = FORCE_PATCH;
    collector->pause_ns = MAX(collector->pause_ns, patcher->patch_pause);
    return error;
}

perch_error *patching_stop(struct collector *collector, struct patcher *patcher)
{
    perch_error *error = patcher_restore(patcher);
    collector->pause_ns = MAX(collector->pause_ns, patcher->restore_pause);
    return error;
}

static void note_refusals(struct collector *collector, const struct patcher *patcher,
                          enum refusal refusal)
{
    char names[MOST_NAMED * (LONGEST_NAMED + 2) + 64] = "";
    size_t used = 0, count = 0;
    for (size_t i = 0; i < patcher->count; i++)
        if (patcher->patches[i].refusal == refusal && ++count <= MOST_NAMED)
            used += (size_t)snprintf(names + used, sizeof names - used, "%s%.*s", used ? ", " : "",
                                     LONGEST_NAMED, patcher->patches[i].name);
    if (count > MOST_NAMED)
        snprintf(names + used, sizeof names - used, " and %zu more", count - MOST_NAMED);
    if (count)
        collector_note(collector, "not patched (%s): %s", refusal_text(refusal), names);
}

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

void patching_write_notes(struct collector *collector, const struct patcher *patcher)
{
    if (patcher->left_by_another)
        collector_note(collector, "restored %zu function%s that an earlier perch had left patched",
                       patcher->left_by_another, plural(patcher->left_by_another));
    char restoring[64] = "";
    if (patcher->restored)
        snprintf(restoring, sizeof restoring, ", and for %.3f ms to restore the code",
                 (double)patcher->restore_pause / MILLISECOND);
    if (patcher->written)
        collector_note(collector, "patched %zu function%s; all threads paused for %.3f ms%s",
                       patcher->written, plural(patcher->written),
                       (double)patcher->patch_pause / MILLISECOND, restoring);
    if (patcher->lost)
        collector_note(collector,
                       "the patches of %zu function%s were gone before the end, as by an unload or "
                       "`perch detach`; later calls were not seen",
                       patcher->lost, plural(patcher->lost));
    if (patcher->caveat)
        collector_note(collector, "%s", patcher->caveat);
    for (enum refusal refusal = NOT_REFUSED + 1; refusal < REFUSALS; refusal++)
        note_refusals(collector, patcher, refusal);
}
