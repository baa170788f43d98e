#include "target/common/sampling.h"

#include "target/python/python.h"

#include <sys/auxv.h>
#include <sys/uio.h>

enum { MOST_IDLE_NAPS = 1000 };
enum { MAIN_STACK_REACH = 64 << 20, SMALLEST_PAGE = 4096, LARGEST_THREAD_STRUCT = 2304 };

const _Atomic uint32_t *sampling_opens;

static const struct stream_head *stream_head;
static bool keeps_all;
static _Atomic uint64_t stalled_at;
static struct ring *ring;
static unsigned char *ring_bytes;
static size_t ring_size;
static uintptr_t main_stack_top;
static bool may_ask_kernel;

/* Where libc's thread struct has the stack: start and size (glibc), or top and size (musl). */
static ptrdiff_t bounds_offset;
static enum { BOUNDS_UNKNOWN, BOUNDS_FROM_START, BOUNDS_FROM_TOP } bounds_kind;

static void find_bounds_offset(bool is_glibc)
{
    pthread_attr_t attributes;
    void *start = NULL;
    size_t size = 0;
    if (LIBC(pthread_getattr_np)((pthread_t)tool_thread_self(), &attributes) != 0)
        return;
    LIBC(pthread_attr_getstack)(&attributes, &start, &size);
    LIBC(pthread_attr_destroy)(&attributes);
    uintptr_t top = (uintptr_t)start + size;
    const uintptr_t *word = (const uintptr_t *)tool_thread_self();
    size_t count = is_glibc ? LARGEST_THREAD_STRUCT / sizeof *word - 1 : 24;
    for (; !bounds_kind && count--; word++) {
        bounds_offset = (const char *)word - (const char *)machine_thread_pointer();
        if (word[1] >= size && word[0] + word[1] == top)
            bounds_kind = BOUNDS_FROM_START;
        else if (word[1] == size && word[0] == top)
            bounds_kind = BOUNDS_FROM_TOP;
    }
}

void sampling_move(struct ring *new_ring, void *stream, size_t bytes_at, size_t size)
{
    stream_head = stream;
    keeps_all = false;
    stalled_at = UINT64_MAX;
    ring = new_ring;
    ring_bytes = (unsigned char *)stream + bytes_at;
    ring_size = size - bytes_at;
    may_ask_kernel = system_may_use_futex = false;
}

void sampling_open(struct ring *new_ring, void *stream, size_t bytes_at)
{
    sampling_move(new_ring, stream, bytes_at, tool_host->stream_size);
    /* glibc's; with musl, the auxiliary vector's random bytes lie just above the first frame. */
    const uintptr_t *stack_end = tool_host->find_in_libc("__libc_stack_end");
    main_stack_top = stack_end ? *stack_end + 16 : LIBC(getauxval)(AT_RANDOM);
    /* The attach has checked the filter of one thread. */
    const char *filters = tool_host->public.option(&tool_host->public, "filters");
    may_ask_kernel = filters && strcmp(filters, "none") == 0;
    system_may_use_futex = filters && strcmp(filters, "mixed") != 0;
    if (!bounds_kind)
        find_bounds_offset(stack_end);
    python_begin();
}

/* The attacher gives read pages back, and a page fault costs as much as the rest of a sample. */
void sampling_touch_ahead(void)
{
    static uint64_t last_head;
    uint64_t head = atomic_load(&ring->head), used = head > last_head ? head - last_head : 0;
    uint64_t wanted = used < ring_size / 32 ? 3 * used : ring_size / 32 * 3;
    for (uint64_t at = 0; at < wanted; at += SMALLEST_PAGE)
        (void)*(const volatile unsigned char *)(ring_bytes + (head + at) % ring_size);
    last_head = head;
}

void sampling_close(void)
{
    python_end();
}

static size_t padded(size_t size)
{
    return (size + RECORD_ALIGNMENT - 1) / RECORD_ALIGNMENT * RECORD_ALIGNMENT;
}

void sampling_commit(struct record *record, size_t size)
{
    atomic_store_explicit(&record->size, (uint32_t)padded(size), memory_order_release);
}

uint64_t sampling_position(void)
{
    return ring->head;
}

static struct record *reserve_within(size_t limit, enum record_kind kind, size_t size)
{
    size = padded(size);
    uint64_t head = atomic_load(&ring->head), at, gap;
    do {
        at = head % ring_size;
        gap = ring_size - at < size ? ring_size - at : 0;
        if ((int64_t)(head + gap + size - atomic_load(&ring->tail)) > (int64_t)limit)
            return NULL;
    } while (!atomic_compare_exchange_weak(&ring->head, &head, head + gap + size));
    if (gap)
        sampling_commit((struct record *)(void *)(ring_bytes + at), gap);
    struct record *record = (struct record *)(void *)(ring_bytes + (gap ? 0 : at));
    record->kind = kind;
    record->tid = tool_thread_id(machine_thread_pointer());
    return record;
}

struct record *sampling_try_reserve(enum record_kind kind, size_t size)
{
    return reserve_within(ring_size, kind, size);
}

void sampling_keep_all(void)
{
    keeps_all = system_may_use_futex;
}

/* Gives up once the attacher has stood still for a while, and then until it moves again. */
static struct record *wait_for_room(size_t limit, enum record_kind kind, size_t size)
{
    struct record *record = NULL;
    uint64_t tail = ring->tail;
    for (int naps = 0; !record && tail != stalled_at; naps++) {
        if (!stream_head->open)
            return sampling_try_reserve(kind, size);
        if (naps == MOST_IDLE_NAPS)
            stalled_at = tail;
        system_nap();
        if (tail != ring->tail) {
            tail = ring->tail;
            naps = 0;
        }
        record = reserve_within(limit, kind, size);
    }
    return record;
}

/* The last eighth is left for the marks, without which the other records would lose names. */
struct record *sampling_reserve(enum record_kind kind, size_t size)
{
    size_t limit = ring_size - ring_size / 8;
    struct record *record = reserve_within(limit, kind, size);
    if (!record && keeps_all)
        record = wait_for_room(limit, kind, size);
    if (!record)
        atomic_fetch_add(&ring->dropped, 1);
    return record;
}

/* The end of the stack that `sp` is on, or 0 for a coroutine's or a signal's. */
static uintptr_t stack_top(uintptr_t sp)
{
    if (main_stack_top - sp < MAIN_STACK_REACH)
        return main_stack_top;
    uintptr_t pointer = machine_thread_pointer();
    const uintptr_t *bounds = (const uintptr_t *)(pointer + (uintptr_t)bounds_offset);
    /* The main thread's struct holds no real bounds. */
    if (!bounds_kind || !bounds[0])
        return 0;
    uintptr_t top = bounds_kind == BOUNDS_FROM_TOP ? bounds[0] : bounds[0] + bounds[1];
    if (top - sp > bounds[1])
        return 0;
    return tool_thread_self() - sp < top - sp ? tool_thread_self() : top;
}

size_t sampling_stack_size(uintptr_t sp)
{
    uintptr_t top = stack_top(sp);
    return top ? top - sp : 0;
}

/*
 * A program can carve coroutines' stacks out of a thread's own, with guard pages between them. And
 * a signal can find the stack pointer inside a guard, just before an overflow that the program
 * handles.
 */
static bool find_guard(uintptr_t sp, uintptr_t *top)
{
    uintptr_t end = *top - sp < SAMPLE_STACK_BYTES ? *top : sp + SAMPLE_STACK_BYTES;
    for (uintptr_t page = sp & -SMALLEST_PAGE; system_may_use_futex && page < end;
         page += SMALLEST_PAGE)
        if (system_would_fault(page)) {
            *top = page > sp ? page : sp;
            return true;
        }
    return false;
}

/* Only the kernel can read past the end of an unknown stack without a crash. */
static size_t copy_through_kernel(unsigned char *to, uintptr_t sp, size_t size)
{
    struct iovec local = {to, size}, remote = {(void *)sp, size};
    long got = SYSTEM_CALL(SYS_process_vm_readv, tool_thread_id(machine_thread_pointer()), &local,
                           1, &remote, 1, 0);
    return got < 0 ? 0 : (size_t)got;
}

static bool add_sample(const uint64_t registers[MACHINE_REGISTERS], struct record about,
                       bool by_kernel, const struct python_stack *python)
{
    uint32_t python_size = python ? python->size : 0;
    size_t size = sizeof(struct sample) + about.stack_size + python_size;
    struct sample *sample = (struct sample *)sampling_reserve(RECORD_SAMPLE, size);
    if (!sample)
        return false;
    uintptr_t sp = registers[MACHINE_SP];
    if (by_kernel)
        about.stack_size = (uint32_t)copy_through_kernel(sample->stack, sp, about.stack_size);
    else
        memcpy(sample->stack, (const void *)sp, about.stack_size);
    if (python)
        memcpy(sample->stack + about.stack_size, python, python_size);
    memcpy(sample->registers, registers, sizeof sample->registers);
    sample->record.address = about.address;
    sample->record.amount = about.amount;
    sample->record.stack_size = about.stack_size;
    sample->opens = sampling_opens ? *sampling_opens : 0;
    sample->python_size = python_size;
    sampling_commit(&sample->record, size);
    return true;
}

bool sampling_add(const uint64_t registers[MACHINE_REGISTERS], uint64_t address, uint64_t amount)
{
    uintptr_t sp = registers[MACHINE_SP], top = stack_top(sp);
    bool is_whole = top, by_kernel = !top && may_ask_kernel;
    if (!top)
        top = by_kernel ? sp + SAMPLE_STACK_BYTES : (sp + SMALLEST_PAGE - 1) & -SMALLEST_PAGE;
    if (!by_kernel && find_guard(sp, &top))
        is_whole = false;
    const struct python_stack *python = python_capture(sp, is_whole ? top - sp : SIZE_MAX);
    uint32_t size = top - sp < SAMPLE_STACK_BYTES ? (uint32_t)(top - sp) : SAMPLE_STACK_BYTES;
    struct record about = {.stack_size = size, .address = address, .amount = amount};
    bool added = add_sample(registers, about, by_kernel, python);
    if (python)
        python_release(python);
    return added;
}
