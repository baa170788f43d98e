/* The heap tool: a hook for each function of the allocator. */
#include "target/heap/heap.h"

#include "target/hooks/imports.h"

#include <stdlib.h>

/* Every function here takes at most three words, so one type passes the arguments of all. */
typedef void *allocator_function(uintptr_t a, uintptr_t b, uintptr_t c);

/* Each with its size, in terms of those. */
/* clang-format off */
#define ALLOCATORS(X) \
    X(malloc, a) X(calloc, a * b) X(valloc, a) X(pvalloc, a) X(memalign, b) X(aligned_alloc, b) \
    X(mallocx, a) X(_Znwm, a) X(_Znam, a) X(_ZnwmRKSt9nothrow_t, a) X(_ZnamRKSt9nothrow_t, a) \
    X(_ZnwmSt11align_val_t, a) X(_ZnamSt11align_val_t, a) \
    X(_ZnwmSt11align_val_tRKSt9nothrow_t, a) X(_ZnamSt11align_val_tRKSt9nothrow_t, a)

#define RELEASERS(X) \
    X(free, ) X(free_sized, ) X(free_aligned_sized, ) X(dallocx, ) X(sdallocx, ) \
    X(_ZdlPv, ) X(_ZdaPv, ) X(_ZdlPvm, ) X(_ZdaPvm, ) \
    X(_ZdlPvRKSt9nothrow_t, ) X(_ZdaPvRKSt9nothrow_t, ) \
    X(_ZdlPvSt11align_val_t, ) X(_ZdaPvSt11align_val_t, ) \
    X(_ZdlPvmSt11align_val_t, ) X(_ZdaPvmSt11align_val_t, ) \
    X(_ZdlPvSt11align_val_tRKSt9nothrow_t, ) X(_ZdaPvSt11align_val_tRKSt9nothrow_t, )
/* clang-format on */

#define OTHERS(X) X(realloc, ) X(rallocx, ) X(posix_memalign, )
#define FUNCTIONS(X) ALLOCATORS(X) RELEASERS(X) OTHERS(X)

#define AS_INDEX(name, size) INDEX_##name,
enum { FUNCTIONS(AS_INDEX) FUNCTION_COUNT };

static allocator_function *real[FUNCTION_COUNT];
static uintptr_t allocator_start;
static bool allocator_is_libc, conflict;

__attribute__((noinline)) static void *allocate_sampled(uintptr_t a, uintptr_t b, uintptr_t c,
                                                        allocator_function *function, size_t size)
{
    return heap_note_allocation(function(a, b, c), size);
}

__attribute__((noinline)) static void *release_sampled(uintptr_t a, uintptr_t b, uintptr_t c,
                                                       allocator_function *function)
{
    heap_note_free((void *)a);
    return function(a, b, c);
}

/* Both usually end in a jump to the real function. */
static inline void *allocate(int index, size_t size, uintptr_t a, uintptr_t b, uintptr_t c)
{
    return heap_is_due(size) ? allocate_sampled(a, b, c, real[index], size) : real[index](a, b, c);
}

static inline void *release(int index, uintptr_t a, uintptr_t b, uintptr_t c)
{
    return UNLIKELY(heap_may_be_sampled((void *)a)) ? release_sampled(a, b, c, real[index])
                                                    : real[index](a, b, c);
}

static void *resize(int index, uintptr_t block, uintptr_t size, uintptr_t flags)
{
    bool was_sampled = heap_may_be_sampled((void *)block) && heap_note_free((void *)block);
    void *moved = allocate(index, size, block, size, flags);
    if (was_sampled && !moved && size)
        heap_note_kept((void *)block);
    return moved;
}

#define DEFINE_HOOK(name, action)                                                                  \
    static void *hook_##name(uintptr_t a, uintptr_t b, uintptr_t c)                                \
    {                                                                                              \
        return action;                                                                             \
    }
#define AS_ALLOCATOR(name, size) DEFINE_HOOK(name, allocate(INDEX_##name, size, a, b, c))
#define AS_RELEASER(name, size) DEFINE_HOOK(name, release(INDEX_##name, a, b, c))
ALLOCATORS(AS_ALLOCATOR)
RELEASERS(AS_RELEASER)
DEFINE_HOOK(realloc, resize(INDEX_realloc, a, b, c))
DEFINE_HOOK(rallocx, resize(INDEX_rallocx, a, b, c))

static void *hook_posix_memalign(uintptr_t place, uintptr_t alignment, uintptr_t size)
{
    void *status = real[INDEX_posix_memalign](place, alignment, size);
    if ((int)(uintptr_t)status == 0 && heap_is_due(size))
        heap_note_allocation(*(void **)place, size);
    return status;
}

#define AS_ENTRY(name, size) {#name, hook_##name},
static const struct {
    const char *name;
    allocator_function *hook;
} functions[] = {FUNCTIONS(AS_ENTRY)};

static int index_of(const char *name)
{
    int index = 0;
    while (index < FUNCTION_COUNT && strcmp(functions[index].name, name) != 0)
        index++;
    return index;
}

static bool wants_name(const char *name)
{
    return index_of(name) < FUNCTION_COUNT && real[index_of(name)];
}

/* An allocator's calls to itself would count a block twice. glibc's are for strdup and the like. */
static bool wants(const struct import *import)
{
    return import->target == real[index_of(import->name)] &&
           (import->importer->start != allocator_start || allocator_is_libc);
}

static void *hook_for(const struct import *import)
{
    return functions[index_of(import->name)].hook;
}

static void passed_over(const struct import *import, enum verdict why)
{
    (void)import;
    conflict |= why == VERDICT_OTHER_TOOL || why == VERDICT_SEALED;
}

static void *original_of(void *value)
{
    for (int i = 0; i < FUNCTION_COUNT; i++)
        if (value == functions[i].hook)
            return real[i];
    return NULL;
}

/* libstdc++'s operator new is left out, because it calls malloc, which is hooked there too. */
static const char *find_allocator(const struct libraries *libraries)
{
    const struct library *allocator =
        libraries_at(libraries, libraries_find_global(libraries, "malloc", NULL));
    if (!allocator || allocator->is_program)
        return "the program has its allocator linked into it, where perch cannot see the calls; "
               "link it as a shared library";
    allocator_start = allocator->start;
    allocator_is_libc = strncmp(library_name(allocator), "libc.so", strlen("libc.so")) == 0;
    for (int i = 0; i < FUNCTION_COUNT; i++) {
        void *address = libraries_find_global(libraries, functions[i].name, NULL);
        if (libraries_at(libraries, address) == allocator)
            real[i] = address;
    }
    return NULL;
}

static const char *start(struct heap_stream *stream)
{
    static const struct import_client client = {wants_name,  wants,       hook_for,
                                                passed_over, original_of, false};
    static const char no_memory[] = "the target is out of memory";
    struct libraries libraries;
    tool_host->hold_forks();
    const char *problem = libraries_list(&libraries, NULL) ? find_allocator(&libraries) : no_memory;
    tool_host->allow_forks();
    free(libraries.items);
    if (problem)
        return problem;
    heap_sampler_open(stream, tool_number_option("interval"));
    /* No block is sampled until every free is hooked, or a missed free would look like a leak. */
    conflict = false;
    bool hooked = imports_hook(&client);
    tool_begin();
    if (hooked && !conflict)
        return NULL;
    imports_unhook();
    return hooked ? "the allocator's calls are being traced, or cannot be redirected; detach the "
                    "trace first"
                  : no_memory;
}

int perch_tool_attach(const struct perch_tool_host *host)
{
    struct heap_stream *stream = tool_open(host, sizeof *stream);
    if (!stream)
        return 1;
    const char *problem = start(stream);
    if (!problem)
        return 0;
    tool_close();
    return tool_fail(problem);
}

/* Sampling ends before the hooks go, for the same reason. */
int perch_tool_detach(void)
{
    tool_close();
    imports_unhook();
    return 0;
}
