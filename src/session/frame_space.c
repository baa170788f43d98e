#include "session/frame_space.h"

enum {
    RED_ZONE = 256,
    CONTROL_BLOCK_SIZE = 2304, /* the largest struct pthread seen */
    /* The handler of one of libc's own signals may run below the frame. */
    MOST_HEADROOM = 32 * KIB,
    LEAST_HEADROOM = 8 * KIB,
    GROWTH_GAP = 64 * MIB, /* nothing else is mapped this close below the main stack */
};

struct search {
    const struct process *process;
    unsigned char *displaced;
    size_t size;
    uint64_t ceiling;
    bool below_pointer; /* the thread is on this stack, and the ceiling lies below its data */
    uint64_t dirty;     /* a place that holds old frames, which serves if nothing is untouched */
};

static bool is_untouched(struct search *search, uint64_t address)
{
    if (address + search->size > search->ceiling ||
        !error_discard(process_read(search->process, address, search->displaced, search->size)))
        return false;
    if (search->below_pointer && (!search->dirty || address < search->dirty))
        search->dirty = address;
    return !search->displaced[0] &&
           memcmp(search->displaced, search->displaced + 1, search->size - 1) == 0;
}

static void set_ceiling(struct search *search, struct range stack, uint64_t sp)
{
    search->below_pointer = range_has(stack, sp);
    search->ceiling = (search->below_pointer ? sp : stack.end) - RED_ZONE;
}

/*
 * The stack's mapping may start just below live data. The kernel grows it when we read below its
 * start, as it would for the thread.
 */
static uint64_t on_main_stack(struct search *search, const struct maps *maps, uint64_t sp)
{
    size_t index = maps->count;
    while (index > 0 && strcmp(maps->items[index - 1].path, "[stack]") != 0)
        index--;
    if (index == 0)
        return 0;
    struct range stack = maps->items[index - 1].range;
    uint64_t floor =
        MAX(stack.start - GROWTH_GAP, index > 1 ? maps->items[index - 2].range.end : 0);
    set_ceiling(search, (struct range){floor, stack.end}, sp);
    if (is_untouched(search, stack.start))
        return stack.start;
    uint64_t address = MIN(stack.start, search->ceiling);
    for (int step = 0; step < 4; step++) {
        address = align_down(address - search->size, page_size());
        if (address >= floor + MIB && is_untouched(search, address))
            return address;
    }
    return 0;
}

static bool is_plausible_size(uint64_t size)
{
    return size >= 2 * LEAST_HEADROOM && size <= UINT32_MAX * UINT64_C(16);
}

/* glibc keeps the start, size and guard size of a block that also holds the thread's struct. */
static struct range glibc_stack(const uint64_t *word, uint64_t pointer)
{
    struct range block = {word[0], word[0] + word[1]};
    /* With the thread pointer below it, static TLS of any size lies before the block's end. */
    bool at_top = ARCH_CONTROL_BLOCK_BELOW || block.end - pointer < 64 * KIB;
    if (!is_plausible_size(word[1]) || !range_has(block, pointer) || !at_top ||
        word[2] % page_size() != 0 || word[2] >= word[1])
        return (struct range){0};
    return (struct range){block.start + word[2], pointer - ARCH_CONTROL_BLOCK_BELOW};
}

/* musl keeps the start and size of its own mapping, if any, and then the stack's top and size. */
static struct range musl_stack(const uint64_t *word, uint64_t pointer, uint64_t sp)
{
    struct range mapping = {word[0], word[0] + word[1]}, stack = {word[2] - word[3], word[2]};
    bool has_mapping = range_has(mapping, pointer);
    bool in_mapping = has_mapping && range_has(mapping, stack.start) && stack.end <= pointer;
    bool supplied = (has_mapping || !word[0]) && range_has(stack, sp);
    return is_plausible_size(word[3]) && (in_mapping || supplied) ? stack : (struct range){0};
}

/* No symbol gives the layout of libc's thread struct, but its record of the stack stands out. */
static struct range stack_of_thread(const struct target *target, const struct tracee *tracee)
{
    uint64_t words[CONTROL_BLOCK_SIZE / 8];
    uint64_t pointer = arch_thread_pointer(tracee->tid, &tracee->registers);
    const struct space *space = &target->process.space;
    size_t size = space->read_some(space, pointer - ARCH_CONTROL_BLOCK_BELOW, words, sizeof words);
    struct range stack = {0};
    for (size_t i = 0; !stack.end && i + 3 < size / 8; i++)
        stack = target->libc_kind == LIBC_MUSL
                    ? musl_stack(words + i, pointer, arch_sp(&tracee->registers))
                    : glibc_stack(words + i, pointer);
    return stack;
}

static uint64_t on_thread_stack(struct search *search, const struct target *target,
                                const struct tracee *tracee)
{
    struct range stack = stack_of_thread(target, tracee);
    /* A runtime such as the JVM puts guard pages of its own inside the stack. */
    const struct mapping *mapping = maps_find(&target->maps, stack.end - 1);
    if (!stack.end || !mapping || !mapping->writable)
        return 0;
    stack.start = align_up(MAX(stack.start, mapping->range.start), 64);
    set_ceiling(search, stack, arch_sp(&tracee->registers));
    for (uint64_t headroom = MOST_HEADROOM; headroom >= LEAST_HEADROOM; headroom /= 2) {
        /*
         * Static TLS of unknown size lies at the top of these bounds. So stay in the lower half,
         * unless the stack pointer shows where the free part ends.
         */
        bool low = search->below_pointer || headroom + search->size < (stack.end - stack.start) / 2;
        if (low && is_untouched(search, stack.start + headroom))
            return stack.start + headroom;
    }
    return 0;
}

bool frame_space_is_on_other_stack(const struct target *target, const struct tracee *tracee)
{
    struct range stack = stack_of_thread(target, tracee);
    return stack.end && !range_has(stack, arch_sp(&tracee->registers));
}

uint64_t frame_space_find(const struct target *target, const struct tracee *tracee,
                          unsigned char *displaced, size_t size)
{
    struct search search = {.process = &target->process, .displaced = displaced, .size = size};
    uint64_t address = tracee->tid == target->process.pid
                           ? on_main_stack(&search, &target->maps, arch_sp(&tracee->registers))
                           : on_thread_stack(&search, target, tracee);
    if (!address)
        address = search.dirty;
    /* This read is as strict as the kernel's own will be, so it also rules out a guard page. */
    return address && space_read(&target->process.space, address, displaced, size) ? address : 0;
}
