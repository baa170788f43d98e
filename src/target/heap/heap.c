/* The heap tool: which imports lead to an allocator. */
#include "target/common/marks.h"
#include "target/common/nursery.h"
#include "target/common/sampling.h"
#include "target/common/stream_use.h"
#include "target/heap/definitions.h"
#include "target/heap/patched.h"
#include "target/heap/python_objects.h"
#include "target/heap/sampler.h"
#include "target/hooks/imports.h"
#include "target/hooks/scope_epoch.h"
#include "target/hooks/unwinders.h"

#include <dlfcn.h>

static struct heap_stream *stream;
static bool conflict, is_program_patched;

static bool wants_name(const char *name)
{
    return index_of(name) < FUNCTION_COUNT;
}

static bool is_allocator(const struct library *library)
{
    return has_malloc(library) || library_defines(library, "mi_malloc") ||
           library_defines(library, "je_malloc");
}

/* glibc's loader is never hooked, and defines none of these functions. */
static bool is_musl(const struct library *library)
{
    return library_is_loader(library);
}

/* Then its malloc is neither the program's, nor one that a wrapper passes calls on to. */
static bool comes_after_glibc(const struct library *library)
{
    const struct library *glibc = libraries_find(library_is_glibc);
    return glibc && scope_place(glibc) < scope_place(library);
}

/* A program that wraps malloc may leave these to libc, and a missed one would show as a leak. */
static bool gives_back(size_t index)
{
    return index == INDEX_realloc || index == INDEX_free;
}

/* musl's calloc calls its own import of malloc. What getline and the like give back must be seen.
 */
static bool is_allocators_own_call(const struct import *import)
{
    size_t index = index_of(import->name);
    if (is_musl(import->importer) || (import->importer->is_program && has_malloc(import->importer)))
        return !gives_back(index);
    if (has_malloc(import->importer) && !comes_after_glibc(import->importer))
        return !library_is_glibc(import->importer);
    /* A module with an allocator under other names may use the program's as any module does. */
    return is_allocator(import->importer) &&
           (import->definer == import->importer || index >= INDEX_mmap);
}

/* These go through libc's own imports of the basic functions, and are counted there. */
static bool is_forwarded_by_libc(const struct import *import)
{
    size_t index = index_of(import->name);
    /* Here they lead to the program's own malloc, and are counted at its patch. */
    if (is_musl(import->definer) && has_malloc(&libraries.items[0]))
        return !gives_back(index);
    if (index == INDEX_reallocarray)
        return library_is_glibc(import->definer) || is_musl(import->definer);
    return (index == INDEX_strdup || index == INDEX_strndup) && library_is_glibc(import->definer);
}

static bool is_for_mappings(const char *name)
{
    return index_of(name) >= INDEX_mmap;
}

/* The objects in Python's arenas, and in those of a patched allocator, are counted one by one. */
static bool maps_counted_arenas(const struct library *importer)
{
    if (importer->is_program && is_program_patched)
        return true;
    return tool_host->public.option(&tool_host->public, "python") &&
           library_defines(importer, "PyObject_Malloc");
}

static bool is_counted_here(const struct import *import)
{
    if (is_for_mappings(import->name))
        return !maps_counted_arenas(import->importer) &&
               !is_stranger(index_of(import->name), import->definer);
    return leads_to_wrapped_free(import) ||
           (is_allocator(import->definer) && !is_forwarded_by_libc(import));
}

/*
 * An allocator's own calls would count a block twice. A hook serves one definition, so a plugin
 * that was bound to another allocator keeps that one, unseen.
 */
static bool wants(const struct import *import)
{
    if (!import->definer || heap_is_left_out[index_of(import->name)] ||
        is_allocators_own_call(import) || (is_program_patched && import->definer->is_program) ||
        !is_counted_here(import))
        return false;
    bool fits = definitions_can_hook(import);
    stream->head.has_second_definition |= !fits && !import->slot->is_data;
    return fits;
}

static void passed_over(const struct import *import, enum verdict why)
{
    size_t index = index_of(import->name);
    if (why == VERDICT_UNBOUND ||
        (!import->target && (index == INDEX_malloc || index == INDEX_free)))
        stream->head.left_unbound = 1;
    bool is_closed = why == VERDICT_OTHER_TOOL || why == VERDICT_SEALED;
    if (!is_for_mappings(import->name))
        conflict |= is_closed;
    else if (is_closed || (why == VERDICT_REDIRECTED && !import->slot->is_data))
        stream->dropped_unmaps++;
}

/* The first module that defines malloc is the program's allocator, and has first call on a hook. */
static const char *find_allocator(void)
{
    const struct library *allocator = scope_definer_of("malloc", NULL);
    if (allocator && allocator->is_program && is_program_patched)
        return NULL;
    if (!allocator || allocator->is_program)
        return "the program has its allocator linked into it, where perch sees the calls only by "
               "changing its code; pass --patch, or link it as a shared library";
    definitions_take_allocator(allocator);
    return NULL;
}

/* On the program's thread. A wrapper's lookup is left out, as the hooks come before the wrapper. */
static void note_lookup(const struct loader_call *call)
{
    if (call->kind == CALL_LOOKUP && (void *)call->arguments[0] != RTLD_NEXT &&
        strcmp((const char *)call->arguments[1], "free") == 0)
        stream_raise_flag(offsetof(struct stream_head, free_looked_up));
}

static bool may_throw(const char *name)
{
    return starts_with(name, "_Zn") || starts_with(name, "tc_new") || starts_with(name, "mi_new");
}

static bool checks_calls_across_modules(const struct library *library)
{
    return library_defines(library, "__cfi_slowpath");
}

static const char *prepare(void)
{
    if (libraries_find(checks_calls_across_modules))
        return "the program checks its indirect calls across modules (CFI), and would die of "
               "one to a hook; build it without -fsanitize-cfi-cross-dso";
    stream->head.avoids_exceptions = unwinders_may_miss_tool();
    for (size_t i = 0; i < FUNCTION_COUNT; i++)
        heap_is_left_out[i] = stream->head.avoids_exceptions && may_throw(heap_hooks[i].name);
    definitions_take_mappings();
    return find_allocator();
}

static void after_refresh(void)
{
    marks_add();
    python_objects_follow_start();
}

static void move_to_child(void *child_stream, size_t size, const struct nursery_head *nursery)
{
    heap_sampler_move(child_stream, size, nursery);
    python_objects_move();
}

int perch_tool_attach(const struct perch_tool_host *host)
{
    static const struct import_client client = {.prepare = prepare,
                                                .wants_name = wants_name,
                                                .wants = wants,
                                                .hook_for = definitions_hook,
                                                .passed_over = passed_over,
                                                .original_of = definitions_original_of,
                                                .before_loader_call = note_lookup,
                                                .after_refresh = after_refresh,
                                                .needs_every_call = true,
                                                .name_of = definitions_name_of};
    stream = tool_open(host, RING_BYTES_AT(*stream) + SMALLEST_RING_BYTES, imports_forget_parent);
    if (!stream)
        return 1;
    imports_start_afresh();
    /* A forked child still has its parent's. */
    python_objects_unhook();
    heap_sampler_open(stream, tool_number_option("interval"));
    conflict = false;
    is_program_patched = heap_patches_open(&stream->head);
    const char *problem = imports_hook(&client);
    if (!problem && conflict)
        problem = "the allocator's calls are being traced, or cannot be redirected; detach the "
                  "trace first";
    if (problem) {
        perch_tool_detach();
        return tool_fail(problem);
    }
    python_objects_hook(tool_number_option("interval"));
    /* No block is sampled until every free is hooked, or a missed free would look like a leak. */
    stream_publish();
    nursery_begin(move_to_child);
    return 0;
}

/* Sampling ends before the hooks go, for the same reason. */
int perch_tool_detach(void)
{
    /* If the attacher has died, it has not done so, and threads may be waiting for it. */
    stream->head.open = 0;
    marks_add();
    tool_close();
    sampling_close();
    python_objects_unhook();
    imports_unhook();
    return 0;
}
