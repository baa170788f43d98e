/* One stack from a native one and a Python one. */
#include "stacks/python/interpreter.h"
#include "stacks/python/machinery.h"

#include <inttypes.h>
#include <stdio.h>

/* Checked once, as the bytes come from the target. */
struct checked_frames {
    struct python_frame frames[PYTHON_MOST_FRAMES];
    size_t count;
    unsigned flags;
    char text[PYTHON_TEXT_BYTES + 1];
    /* The native frame that runs each one, or their count if the unwinding did not get that far. */
    uint16_t hosts[PYTHON_MOST_FRAMES];
};

/* The target can still write to them, so they are copied first. */
static bool check_frames(const unsigned char *bytes, size_t size, struct checked_frames *checked)
{
    struct python_stack head;
    if (size < sizeof head)
        return false;
    memcpy(&head, bytes, sizeof head);
    size_t text_at = sizeof head + head.count * sizeof *checked->frames;
    if (head.size > size || head.count > PYTHON_MOST_FRAMES || text_at > head.size ||
        head.size - text_at > PYTHON_TEXT_BYTES)
        return false;
    size_t text_size = head.size - text_at;
    checked->count = head.count;
    checked->flags = head.flags;
    memcpy(checked->frames, bytes + sizeof head, text_at - sizeof head);
    memcpy(checked->text, bytes + text_at, text_size);
    checked->text[text_size] = '\0';
    for (size_t i = 0; i < checked->count; i++)
        if (checked->frames[i].name >= text_size || checked->frames[i].file >= text_size)
            return false;
    return checked->count;
}

static void find_hosts_by_address(struct checked_frames *checked, const struct native_stack *stack)
{
    size_t host = 0;
    for (size_t i = 0; i < checked->count; i++) {
        uint64_t address = checked->frames[i].native;
        while (host < stack->count &&
               !range_has((struct range){stack->frames[host].sp, stack->frames[host].cfa}, address))
            host++;
        checked->hosts[i] = (uint16_t)host;
    }
}

static bool is_evaluator(const struct python *python, const struct native_frame *frame)
{
    return range_has(python->evaluator, frame->pc) || range_has(python->cold_evaluator, frame->pc);
}

static size_t count_evaluators(const struct python *python, const struct native_stack *stack,
                               size_t end)
{
    size_t count = 0;
    for (size_t i = 0; i < end; i++)
        count += is_evaluator(python, &stack->frames[i]);
    return count;
}

/*
 * Up to 3.10 each frame has a call of the evaluator to itself. The innermost call has none while
 * it starts and ends. Throwing into a generator adds frames that have no call.
 */
static void find_hosts_in_order(const struct python *python, struct checked_frames *checked,
                                const struct native_stack *stack)
{
    size_t calls = count_evaluators(python, stack, stack->count), paired = 0;
    bool is_whole = stack->end == UNWIND_WHOLE && !(checked->flags & PYTHON_TRUNCATED);
    bool skip = is_whole && calls == checked->count + 1;
    for (size_t i = 0; i < stack->count && paired < checked->count; i++) {
        if (!is_evaluator(python, &stack->frames[i]))
            continue;
        if (!skip)
            checked->hosts[paired++] = (uint16_t)i;
        skip = false;
    }
    size_t rest = is_whole && paired ? checked->hosts[paired - 1] : stack->count;
    while (paired < checked->count)
        checked->hosts[paired++] = (uint16_t)rest;
}

/* A stripped interpreter has no names for most of its machinery, and a bare address says nothing.
 */
static bool is_folded(struct python *python, const struct native_frame *frame)
{
    enum { FOLDED = 1, KEPT };
    if (frame->pc < python->interpreter.code_start || frame->pc >= python->interpreter.code_end)
        return false;
    struct entry *known = table_add(&python->machinery, frame->location->id);
    if (!known->value) {
        const char *symbol = location_symbol(frame->location);
        known->value = !*symbol || python_is_machinery(symbol) ? FOLDED : KEPT;
    }
    return known->value == FOLDED;
}

static void append(struct native_stack *stack, struct native_frame frame)
{
    if (stack->count < MOST_FRAMES)
        stack->frames[stack->count++] = frame;
    else
        stack->end = UNWIND_TOO_DEEP;
}

static void interleave(struct python *python, struct store *store,
                       const struct checked_frames *checked, struct native_stack *stack)
{
    struct native_frame natives[MOST_FRAMES];
    size_t native_count = stack->count, next = 0;
    memcpy(natives, stack->frames, native_count * sizeof *natives);
    stack->count = 0;
    for (size_t i = 0; i <= native_count; i++) {
        for (; next < checked->count && checked->hosts[next] == i; next++) {
            const struct python_frame *frame = &checked->frames[next];
            const struct location *location = store_python_location(
                store, checked->text + frame->name, checked->text + frame->file, frame->line);
            append(stack, (struct native_frame){.location = location});
        }
        /* What follows would seem to have called the outermost frame that there was room for. */
        if (next == checked->count && checked->flags & PYTHON_TRUNCATED) {
            stack->end = UNWIND_TOO_DEEP;
            break;
        }
        if (i < native_count && !is_folded(python, &natives[i]))
            append(stack, natives[i]);
    }
}

/* Native code that Python called may have switched to a stack of its own. */
static bool has_stray_frames(const struct checked_frames *checked, const struct native_stack *stack)
{
    return checked->hosts[checked->count - 1] == stack->count;
}

/* The evaluator must be in its first instructions, and the frames must go on in its caller. */
static bool confirms_entering(const struct python *python, const struct checked_frames *checked,
                              const struct native_stack *stack)
{
    enum { LONGEST_PROLOGUE = 1024 };
    size_t host = checked->hosts[0];
    return stack->frames[0].pc - python->evaluator.start < LONGEST_PROLOGUE &&
           host < stack->count && is_evaluator(python, &stack->frames[host]) &&
           count_evaluators(python, stack, host) == 1;
}

static bool find_hosts(const struct python *python, struct checked_frames *checked,
                       const struct native_stack *stack)
{
    if (python->interpreter.layout.minor >= 11)
        find_hosts_by_address(checked, stack);
    else
        find_hosts_in_order(python, checked, stack);
    return !(checked->flags & PYTHON_ENTERING) || confirms_entering(python, checked, stack);
}

void python_merge(struct python *python, struct store *store, const void *frames, size_t size,
                  struct native_stack *stack)
{
    struct checked_frames checked;
    if (!python)
        return;
    if (!check_frames(frames, size, &checked) || !find_hosts(python, &checked, stack)) {
        python->stacks_unreadable += count_evaluators(python, stack, stack->count) > 0;
        return;
    }
    python->stacks_merged++;
    if (stack->end == UNWIND_WHOLE && has_stray_frames(&checked, stack))
        stack->end = UNWIND_NO_TABLES;
    interleave(python, store, &checked, stack);
}

char *python_describe_losses(const struct python *python)
{
    char *text;
    if (!python || !python->stacks_unreadable)
        return NULL;
    int size =
        asprintf(&text,
                 "%" PRIu64 " of %" PRIu64 " stacks in Python code lack their Python "
                 "frames: the interpreter was changing them, or shutting down",
                 python->stacks_unreadable, python->stacks_unreadable + python->stacks_merged);
    return must_have(size < 0 ? NULL : text);
}
