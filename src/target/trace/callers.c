#include "target/trace/callers.h"

#include "target/hooks/dynamic.h"
#include "target/hooks/loader_lock.h"
#include "target/hooks/unwinders.h"
#include "target/trace/trace.h"

enum { MOST_SEGMENTS = 8192, PAGE_BITS = 12, LONGEST_CALL = 8 };

enum content { PLAIN_CODE, HAS_SIGNAL_RETURN, HAS_GENERATED_CODE };

/* A segment of code, in one word, so that no thread sees half of a change. */
union code {
    struct {
        uint64_t first_page : 40, pages : 21, content : 2, has_bare_loader : 1;
    };
    uint64_t word;
};

static _Atomic uint64_t segments[MOST_SEGMENTS];
static _Atomic size_t segment_count;
static _Atomic bool any_bare_loader;
static uint64_t changes_learnt;

/* The count of unloads can fall, but only with a load. */
static uint64_t changes_so_far(void)
{
    return (libraries.loads << 32) + libraries.unloads + libraries.bare_loaders;
}

static enum content content_of(const struct library *library)
{
    /* glibc's way back has an unwind table. */
    if (library->start == libraries.vdso || (library_is_loader(library) && !loader_is_glibc()))
        return HAS_SIGNAL_RETURN;
    /* V8 and JavaScriptCore have a part of theirs built in. */
    bool is_engine = library_defines(library, "_ZN2v87Isolate10GetCurrentEv") ||
                     library_defines(library, "JSEvaluateScript");
    return is_engine ? HAS_GENERATED_CODE : PLAIN_CODE;
}

/* Generated code may lie between two segments of the program. Returns the new count. */
static size_t add_segments(const struct library *library, size_t count, size_t most)
{
    enum content content = content_of(library);
    for (size_t i = 0; i < library->segment_count && count < most; i++) {
        const ElfW(Phdr) *segment = &library->segments[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        uint64_t start = library->bias + segment->p_vaddr, first = start >> PAGE_BITS;
        uint64_t pages = ((start + segment->p_memsz - 1) >> PAGE_BITS) - first + 1;
        segments[count++] = (union code){{first, pages, content, library->has_bare_loader}}.word;
    }
    return count;
}

/* Modules keep their order, unless a filter comes, and so move only to an earlier place. */
void callers_learn(void)
{
    size_t count = 0, most = unwinders_may_fail_at_thunk() ? 0 : MOST_SEGMENTS;
    if (!most)
        trace_view.stream->head.avoids_exceptions = 1;
    for (size_t i = 0; i < libraries.count; i++)
        if (libraries.items[i].present)
            count = add_segments(&libraries.items[i], count, most);
    segment_count = count;
    any_bare_loader = libraries.bare_loaders;
    if (stream_is_published())
        trace_forget_shortcuts();
    changes_learnt = changes_so_far();
}

bool callers_are_outdated(void)
{
    return changes_learnt != changes_so_far();
}

/* It reads no further than the code agrees, as the next page may be missing. */
static bool is_signal_return(uintptr_t address)
{
    const size_t size = sizeof MACHINE_SIGNAL_RETURN - 1;
    const unsigned char *code = (const unsigned char *)address;
    size_t same = 0;
    while (same < size && code[same] == (unsigned char)MACHINE_SIGNAL_RETURN[same])
        same++;
    return same == size;
}

static uintptr_t offset_in(union code code, uintptr_t address)
{
    return address - ((uintptr_t)code.first_page << PAGE_BITS);
}

/* It has no pages if there is none. The search goes the way that modules move. */
static union code code_at(uintptr_t address)
{
    for (size_t i = segment_count; i--;) {
        union code code = {.word = segments[i]};
        if (offset_in(code, address) >> PAGE_BITS < code.pages)
            return code;
    }
    return (union code){.word = 0};
}

bool caller_allows_thunk(uintptr_t return_address)
{
    uintptr_t address = return_address & MACHINE_ADDRESS_MASK;
    union code code = code_at(address);
    if (code.content == HAS_GENERATED_CODE)
        return offset_in(code, address) >= LONGEST_CALL &&
               machine_follows_call_by_name((const void *)address);
    return code.pages && (code.content == PLAIN_CODE || !is_signal_return(address));
}

bool callee_allows_thunk(const void *function)
{
    if (!any_bare_loader || !code_at((uintptr_t)function).has_bare_loader)
        return true;
    trace_view.stream->head.avoids_loader = 1;
    return false;
}
