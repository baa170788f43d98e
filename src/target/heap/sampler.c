/* Samples bytes, not blocks: each byte has the same chance, whatever the pattern of allocations. */
#include "target/heap/sampler.h"
#include "target/common/marks.h"
#include "target/common/sampling.h"
#include "target/heap/known_stacks.h"
#include "target/hooks/loader_calls.h"

struct countdown heap_countdowns[1 << COUNTDOWN_BITS];
_Atomic unsigned char heap_filter[1 << HEAP_BUCKET_BITS];
static uint64_t mean_interval, child_salt;

/* Minus the logarithm of `uniform` / 2^64, by series, with 32 bits after the point. */
static uint64_t minus_logarithm(uint64_t uniform)
{
    const uint64_t one = UINT64_C(1) << 32, log_of_two = 2977044472;
    int zeros = __builtin_clzll(uniform);
    uint64_t mantissa = uniform << zeros >> 31;
    uint64_t t = ((mantissa - one) << 32) / (mantissa + one), square = t * t >> 32, series = 0;
    for (int divisor = 7; divisor > 0; divisor -= 2)
        series = one / divisor + (square * series >> 32);
    return (zeros + 1) * log_of_two - (t * series >> 31);
}

/* Exponentially distributed. Floating point would set the program's flags, or trap. */
static int64_t draw_interval(struct countdown *countdown)
{
    countdown->random = countdown->random * UINT64_C(6364136223846793005) +
                        UINT64_C(1442695040888963407) + 2 * child_salt;
    return (int64_t)((__uint128_t)minus_logarithm(countdown->random | 1) * mean_interval >> 32) + 1;
}

void heap_sampler_open(struct heap_stream *stream, uint64_t interval)
{
    sampling_open(&stream->ring, stream, RING_BYTES_AT(*stream));
    sampling_opens = &loader_opens;
    marks_open();
    if (!interval)
        sampling_keep_all();
    mean_interval = interval;
    memset((void *)heap_filter, interval == 0, sizeof heap_filter);
    uint64_t seed = system_unix_time();
    for (size_t i = 0; i < COUNT_OF(heap_countdowns); i++)
        heap_countdowns[i] = (struct countdown){.random = spread_bits(seed + (i << 40), 64)};
}

/* Otherwise all children would draw the same intervals, and their errors would add up. */
void heap_sampler_move(void *stream, size_t size, const struct nursery_head *nursery)
{
    (void)nursery;
    sampling_move(&((struct heap_stream *)stream)->ring, stream, RING_BYTES_AT(struct heap_stream),
                  size);
    child_salt = spread_bits(child_salt + (uint64_t)tool_thread_id(machine_thread_pointer()), 64);
    heap_countdown()->bytes = 0;
}

/* A countdown of 0 has yet to be drawn. It stays so while there is nothing to sample for. */
static bool reaches_sample(struct countdown *countdown, size_t size)
{
    if (!countdown->bytes) {
        countdown->bytes = draw_interval(countdown);
        if (!heap_is_due(size))
            return false;
    }
    countdown->bytes = draw_interval(countdown);
    return true;
}

static bool replace_in_set(struct heap_stream *stream, const void *block, uint64_t old,
                           uint64_t new)
{
    size_t bucket = spread_bits((uintptr_t)block, HEAP_BUCKET_BITS);
    for (size_t i = 0; i < HEAP_BUCKET_SIZE; i++) {
        uint64_t expected = old;
        if (stream->live[bucket][i] == old &&
            atomic_compare_exchange_strong(&stream->live[bucket][i], &expected, new)) {
            atomic_fetch_add(&heap_filter[bucket], new ? 1 : -1);
            return true;
        }
    }
    return false;
}

static bool remember(struct heap_stream *stream, const void *block)
{
    /* The address is there already if its last free went past the hooks. */
    replace_in_set(stream, block, (uintptr_t)block, 0);
    if (replace_in_set(stream, block, 0, (uintptr_t)block))
        return true;
    atomic_fetch_add(&stream->ring.dropped, 1);
    return false;
}

int64_t heap_draw_interval(void)
{
    return draw_interval(heap_countdown());
}

static bool add_record(enum record_kind kind, const void *block, size_t size, uint32_t stack)
{
    struct record *record = sampling_reserve(kind, sizeof *record);
    if (record) {
        record->address = (uintptr_t)block;
        record->amount = size;
        record->stack_size = stack;
        sampling_commit(record, sizeof *record);
    }
    return record;
}

static void take_sample(struct heap_stream *stream, void *block, size_t size, const void *caller)
{
    if (mean_interval && !remember(stream, block))
        return;
    uint64_t registers[MACHINE_REGISTERS] = {0};
    machine_capture(registers);
    registers[KNOWN_STACK_CALLER] = (uintptr_t)caller;
    uint32_t known = mean_interval ? 0 : known_stack_find(&stream->known, registers);
    if (known)
        add_record(RECORD_REPEAT, block, size, known);
    else if (!sampling_add(registers, (uintptr_t)block, size) && mean_interval)
        replace_in_set(stream, block, (uintptr_t)block, 0);
}

void heap_take_sample(void *block, size_t size)
{
    struct stream_use use = stream_begin_use();
    if (!use.stream)
        return;
    take_sample(use.stream, block, size, __builtin_return_address(0));
    stream_end_use(use);
}

void *heap_note_allocation(void *block, size_t size)
{
    struct stream_use use = stream_begin_use();
    struct heap_stream *stream = use.stream;
    struct countdown *countdown = heap_countdown();
    if (!stream || !mean_interval)
        countdown->bytes = 0;
    if (!stream)
        return block;
    if (block && (!mean_interval || reaches_sample(countdown, size)))
        take_sample(stream, block, size, __builtin_return_address(0));
    stream_end_use(use);
    return block;
}

bool heap_note_free(void *block)
{
    struct stream_use use = block ? stream_begin_use() : (struct stream_use){0};
    struct heap_stream *stream = use.stream;
    if (!stream)
        return false;
    bool was_sampled = !mean_interval || replace_in_set(stream, block, (uintptr_t)block, 0);
    bool recorded = was_sampled && add_record(RECORD_FREE, block, 0, 0);
    if (was_sampled && !recorded)
        atomic_fetch_add(&stream->dropped_frees, 1);
    stream_end_use(use);
    return recorded;
}

void heap_note_kept(void *block)
{
    struct stream_use use = stream_begin_use();
    if (!use.stream)
        return;
    if (!mean_interval || remember(use.stream, block))
        add_record(RECORD_UNFREE, block, 0, 0);
    stream_end_use(use);
}
