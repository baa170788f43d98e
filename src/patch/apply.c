/* Writes the jumps, while all threads are stopped and none can go on in the middle of one. */
#include "patch/slots.h"

#include "base/table.h"
#include "session/code_editor.h"

enum { MOST_ROUNDS = 12, MOST_STACKS = 8, STACK_PIECE = 64 << 10, LONGEST_STACK = 8 << 20 };

struct round {
    struct patcher *patcher;
    uint64_t hook;
    unsigned char *stack; /* room for a piece, and for a signal frame at its end */
};

static bool is_pending(const struct patch *patch)
{
    return !patch->refusal && !patch->is_written;
}

static struct patch *pending_patch_over(const struct patcher *patcher, uint64_t pc)
{
    struct patch *patch = patch_before(patcher->patches, patcher->count, pc);
    return patch && is_pending(patch) && patch_covers(patch, pc) ? patch : NULL;
}

/*
 * Searches a stack for signal frames. Unwinding could end early; a search can only find too many.
 * Returns where the outermost of them says that the thread came from, if that is another stack.
 */
static uint64_t search_stack(const struct round *round, uint64_t sp)
{
    const struct target *target = &round->patcher->target;
    const struct space *space = &target->process.space;
    const struct mapping *mapping = maps_find(&target->maps, sp);
    struct range stack = {align_down(sp, sizeof sp), sp + LONGEST_STACK};
    stack.end = mapping ? MIN(stack.end, mapping->range.end) : stack.end;
    uint64_t other_stack = 0;
    for (uint64_t at = stack.start; at < stack.end; at += STACK_PIECE) {
        size_t size = space->read_some(space, at, round->stack,
                                       MIN(STACK_PIECE, stack.end - at) + ARCH_CONTEXT_SIZE);
        for (size_t i = 0; i + ARCH_CONTEXT_SIZE <= size; i += sizeof sp) {
            struct user_regs_struct interrupted;
            if (!arch_signal_context(round->stack + i, &interrupted))
                continue;
            struct patch *patch = pending_patch_over(round->patcher, arch_pc(&interrupted));
            if (patch)
                patch->refusal = REFUSED_OCCUPIED;
            if (!other_stack && !range_has(stack, arch_sp(&interrupted)))
                other_stack = arch_sp(&interrupted);
        }
        if (size < STACK_PIECE)
            break;
    }
    return other_stack;
}

/* In the slot, the thread does what it was about to do, whether or not the jump is ever written. */
static void make_way(const struct round *round, struct held_thread *thread)
{
    uint64_t sp = thread->sp;
    for (int stacks = 0; sp && stacks < MOST_STACKS; stacks++)
        sp = search_stack(round, sp);
    struct patch *patch = pending_patch_over(round->patcher, thread->pc);
    if (!patch)
        return;
    struct user_regs_struct registers = thread->tracee.registers;
    uint8_t offset = patch->moved_to[thread->pc - patch->site];
    arch_set_pc(&registers, patch->slot->self + offsetof(struct patch_slot, moved) + offset);
    if (thread->state != HOLD_STOPPED || !offset ||
        !error_discard(tracee_set_registers(&thread->tracee, &registers)))
        patch->refusal = REFUSED_OCCUPIED;
}

static bool has_pending_slot(const struct patcher *patcher, const struct area_copy *area)
{
    const struct patch_slot *slots = area->content->slots;
    struct range range = {(uintptr_t)slots, (uintptr_t)(slots + area->slot_count)};
    for (size_t i = 0; i < patcher->count; i++)
        if (is_pending(&patcher->patches[i]) &&
            range_has(range, (uintptr_t)patcher->patches[i].slot))
            return true;
    return false;
}

/* The head names our agent before any jump leads here, so that a later perch finds them all. */
static perch_error *claim_area(const struct round *round, struct area_copy *area)
{
    const struct process *process = &round->patcher->target.process;
    AUTO_FREE unsigned char *found = must_have(malloc(area->size));
    perch_error *error = process_read(process, area->address, found, area->size);
    if (error)
        return error;
    if (memcmp(found, area->content, area->size) != 0)
        return error_new(PERCH_ERROR_BUSY, "another perch is patching process %d; try again",
                         process->pid);
    area->content->head.magic = PATCH_MAGIC;
    area->content->head.hook = round->hook;
    area->content->head.agent_tid = round->patcher->agent_tid;
    return process_write(process, area->address, &area->content->head, sizeof area->content->head);
}

static void refuse_unloaded_modules(struct patcher *patcher)
{
    size_t module = SIZE_MAX;
    bool is_same = false;
    for (struct patch *patch = patcher->patches; patch < patcher->patches + patcher->count;
         patch++) {
        if (!is_pending(patch))
            continue;
        if (patch->module != module) {
            module = patch->module;
            is_same = hash_header(&patcher->target.process, patcher->modules[module].header) ==
                      patcher->modules[module].header_hash;
        }
        if (!is_same)
            patch->refusal = REFUSED_CHANGED;
    }
}

static perch_error *write_jumps(struct all_threads *threads, void *context)
{
    const struct round *round = context;
    struct patcher *patcher = round->patcher;
    refuse_unloaded_modules(patcher);
    for (size_t i = 0; i < patcher->areas.count; i++) {
        struct area_copy *area = &patcher->areas.items[i];
        perch_error *error = has_pending_slot(patcher, area) ? claim_area(round, area) : NULL;
        if (error)
            return error;
    }
    for (size_t i = 0; i < threads->count; i++)
        if (threads->items[i].state != HOLD_GONE)
            make_way(round, &threads->items[i]);
    struct code_editor editor = {.process = threads->process};
    for (struct patch *patch = patcher->patches; patch < patcher->patches + patcher->count;
         patch++) {
        if (!is_pending(patch))
            continue;
        patch->is_written = code_editor_replace(&editor, patch->site, patch->original,
                                                patch->slot->jump, PATCH_SIZE);
        patch->refusal = patch->is_written ? NOT_REFUSED : REFUSED_CHANGED;
        patcher->written += patch->is_written;
    }
    return code_editor_finish(&editor);
}

/* A handler usually returns soon, so its function gets a few more chances. */
static bool start_round(struct patcher *patcher)
{
    bool any = false;
    for (struct patch *patch = patcher->patches; patch < patcher->patches + patcher->count;
         patch++) {
        if (patch->refusal == REFUSED_OCCUPIED)
            patch->refusal = NOT_REFUSED;
        any |= is_pending(patch);
    }
    return any;
}

static perch_error *read_maps(struct target *target)
{
    target_forget(target);
    perch_error *error = maps_read(&target->maps, target->process.pid);
    return error ? error : process_check(&target->process);
}

perch_error *patcher_apply(struct patcher *patcher, uint64_t hook, pid_t agent_tid)
{
    AUTO_FREE unsigned char *stack = must_have(malloc(STACK_PIECE + ARCH_CONTEXT_SIZE));
    struct round round = {patcher, hook, stack};
    perch_error *error = read_maps(&patcher->target);
    if (!error && !(error = slots_lay(patcher)))
        patcher->agent_tid = agent_tid;
    for (unsigned i = 0; !error && i < MOST_ROUNDS && start_round(patcher); i++) {
        sleep_ns(MILLISECOND * i * i);
        error = all_threads_run(&patcher->threads, write_jumps, &round);
    }
    patcher->patch_pause = patcher->threads.longest_pause;
    return process_explain(&patcher->target.process, error);
}
