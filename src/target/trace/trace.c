/* The trace tool: a stub for each selected import, and a catalog of all. */
#include "target/common/marks.h"
#include "target/common/nursery.h"
#include "target/common/sampling.h"
#include "target/hooks/word_map.h"
#include "target/trace/callers.h"
#include "target/trace/guesses.h"
#include "target/trace/loader_jumps.h"
#include "target/trace/patched.h"
#include "target/trace/selection.h"
#include "target/trace/stacks.h"

#include <sys/prctl.h>

static bool only_listing, keeps_stacks, is_attached;

/*
 * A stub belongs to one name of one function for as long as that function is loaded, because a
 * thread may be on its way through the stub at any time.
 */
static uint32_t stub_names[TRACE_FUNCTIONS]; /* hashes */
static uint32_t stub_count, next_free_stub;

/* For one attach: the stub of each function, plus one, and what the catalog has already. */
static struct word_map stubs, catalogued;

/* Returns the entry's offset plus one, or 0. Half of the room is kept for selected functions. */
static uint32_t add_to_catalog(const struct import *import, enum verdict verdict)
{
    const char *library = import->definer ? library_name(import->definer) : "";
    size_t at = trace_view.stream->catalog_size, size = strlen(import->name) + strlen(library) + 3;
    uint64_t *known =
        word_map_at(&catalogued, hash_text(hash_text(verdict, import->name) + 1, library) | 1);
    if (!known || *known)
        return known ? (uint32_t)*known : 0;
    if (at + size > trace_view.catalog_limit / (verdict == VERDICT_UNSELECTED ? 2 : 1))
        return 0;
    trace_view.catalog[at] = (char)verdict;
    stpcpy(stpcpy(trace_view.catalog + at + 1, import->name) + 1, library);
    trace_view.stream->catalog_size = (uint32_t)(at + size);
    return (uint32_t)(*known = at + 1);
}

static void passed_over(const struct import *import, enum verdict why)
{
    add_to_catalog(import, why);
}

static uint64_t stub_key(const void *target, uint32_t name_hash)
{
    return spread_bits((uintptr_t)target, 64) + name_hash;
}

/* Frees the stubs of functions that have been unloaded since an earlier trace. */
static const char *index_stubs(void)
{
    next_free_stub = 0;
    for (uint32_t stub = 0; stub < stub_count; stub++) {
        if (!libraries_at(trace_targets[stub])) {
            trace_targets[stub] = NULL;
            continue;
        }
        uint64_t *known = word_map_at(&stubs, stub_key(trace_targets[stub], stub_names[stub]));
        if (!known)
            return "the target is out of memory";
        *known = stub + 1;
    }
    return NULL;
}

static const char *prepare(void)
{
    callers_learn();
    return index_stubs();
}

static void before_new_library(const struct library *library)
{
    if (callers_are_outdated())
        callers_learn();
    site_cells_forget(library);
}

static void learn_callers(void *unused)
{
    (void)unused;
    callers_learn();
}

/* Generated code may come to lie where a module was. */
static void after_refresh(void)
{
    if (callers_are_outdated())
        libraries_hold(learn_callers, NULL);
    marks_add();
}

/* Returns TRACE_FUNCTIONS if all stubs are taken. */
static uint32_t find_stub(const struct import *import, const void *only_slot)
{
    uint64_t seed = hash_text((uintptr_t)only_slot, library_name(import->definer));
    uint32_t name_hash = (uint32_t)spread_bits(hash_text(seed, import->name), 32);
    uint64_t *known = word_map_at(&stubs, stub_key(import->target, name_hash));
    if (known && *known && trace_targets[*known - 1] == import->target)
        return (uint32_t)*known - 1;
    while (next_free_stub < stub_count && trace_targets[next_free_stub])
        next_free_stub++;
    if (!known || next_free_stub >= TRACE_FUNCTIONS - trace_slot_count)
        return TRACE_FUNCTIONS;
    uint32_t stub = next_free_stub;
    stub_count += stub == stub_count;
    stub_names[stub] = name_hash;
    trace_targets[stub] = import->target;
    *known = stub + 1;
    return stub;
}

static void *hook_for(const struct import *import)
{
    /* The copy of a stack makes system calls. */
    bool unsafe = is_unsafe_to_wrap(import->name) ||
                  (keeps_stacks && import->slot->symbol->st_other & MACHINE_USES_WIDE_VECTORS);
    if (unsafe || only_listing) {
        passed_over(import, unsafe ? VERDICT_UNSAFE : VERDICT_TRACED);
        return NULL;
    }
    /* The function may be in a new module that must have no thunk. */
    if (callers_are_outdated())
        callers_learn();
    _Atomic uint32_t *entries = trace_view.stream->catalog_entry;
    uint32_t stub = find_stub(import, NULL);
    if (stub < TRACE_FUNCTIONS && !entries[stub])
        entries[stub] = add_to_catalog(import, VERDICT_TRACED);
    /* A guess starts with a stub for its slot alone, which is there only for the first call. */
    uint32_t first = import->is_guess ? find_stub(import, import->slot->address) : stub;
    if (stub == TRACE_FUNCTIONS || first == TRACE_FUNCTIONS || !entries[stub]) {
        passed_over(import, VERDICT_NO_ROOM);
        return NULL;
    }
    guesses_forget(stub);
    if (import->is_guess) {
        guesses_note(first, import, stub);
        trace_called[first] = false;
    }
    return trace_stub(first);
}

static void *original_of(void *value)
{
    size_t stub = trace_stub_at(value);
    return stub < TRACE_FUNCTIONS ? trace_targets[stub] : NULL;
}

static bool was_called(void *hook)
{
    return trace_called[trace_stub_at(hook)];
}

static const char *start(void *stream)
{
    static const struct import_client client = {.prepare = prepare,
                                                .wants_name = selection_may_have,
                                                .wants = selection_has,
                                                .hook_for = hook_for,
                                                .passed_over = passed_over,
                                                .original_of = original_of,
                                                .was_called = was_called,
                                                .needs_loader_stubs = loader_jumps_may_come_from,
                                                .before_loader_call = loader_jumps_restore_caller,
                                                .before_new_library = before_new_library,
                                                .after_refresh = after_refresh};
    trace_view = trace_view_of(stream, (uint32_t)tool_number_option("scale"),
                               tool_number_option("timeline"));
    if (!trace_view.cell_limit || trace_view.ring_at + SMALLEST_RING_BYTES > tool_host->stream_size)
        return "this tool belongs to `perch trace`; run that, of the same release";
    int counter = PR_TSC_ENABLE;
    SYSTEM_CALL(SYS_prctl, PR_GET_TSC, &counter);
    if (counter != PR_TSC_ENABLE)
        return "the target has forbidden itself the cycle counter";
    trace_view.stream->thunks = (uintptr_t)trace_thunks;
    selection_read(tool_host->public.option(&tool_host->public, "patterns"));
    if (!trace_patches_open(stub_count))
        return "so many imports have been traced that no numbers are left to patch with";
    only_listing = tool_number_option("list");
    keeps_stacks = tool_number_option("stacks");
    stacks_open();
    return imports_hook(&client);
}

/* The child's functions keep the numbers of the parent's catalog. */
static void move_to_child(void *stream, size_t size, const struct nursery_head *nursery)
{
    trace_view = trace_view_of(stream, 1, trace_view.chunk_limit);
    trace_view.stream->thunks = (uintptr_t)trace_thunks;
    trace_view.stream->slow_ticks = nursery->slow_ticks;
    sampling_move(&trace_view.stream->ring, stream, trace_view.ring_at, size);
}

static void forget_parent(void)
{
    imports_forget_parent();
    loader_jumps_expect_anywhere();
}

int perch_tool_attach(const struct perch_tool_host *host)
{
    void *stream = tool_open(host, sizeof(struct trace_stream), forget_parent);
    if (!stream)
        return 1;
    /* Then this is a child, perhaps of a fork that ran no handlers. */
    if (is_attached)
        loader_jumps_expect_anywhere();
    is_attached = true;
    imports_start_afresh();
    /* A forked child has copies of its parent's, which may be torn. */
    stubs = catalogued = (struct word_map){0};
    bool has_memory = selection_read_entries(host->option(host, "entries")) && guesses_open();
    const char *problem = has_memory ? start(stream) : "the target is out of memory";
    if (problem) {
        perch_tool_detach();
        return tool_fail(problem);
    }
    stream_publish();
    nursery_begin(move_to_child);
    return 0;
}

int perch_tool_detach(void)
{
    if (stream_is_published()) {
        /* The attacher has not done so if it died. */
        trace_view.stream->head.open = 0;
        marks_add();
        stream_withdraw();
        loader_jumps_note_calls_in_flight();
    }
    tool_close();
    sampling_close();
    imports_unhook();
    guesses_close();
    selection_close();
    word_map_free(&stubs);
    word_map_free(&catalogued);
    is_attached = false;
    return 0;
}
