/*
 * The hot path of tracing. It calls nothing, and is compiled without vector registers, so
 * arguments, results and errno pass through untouched.
 *
 * To see a function return, its return address is replaced with that of a thunk, one for each call
 * site. Where a thunk leads never changes, and its unwind rule says so too. So returning needs no
 * record of the call: exceptions, longjmp, coroutines, fork and a detach can lose a measurement,
 * but never the way back.
 */
#include "target/trace/trace.h"

enum { MOST_PROBES = 64, MOST_TAIL_CALLS = 16, THREAD_BITS = 12, CELL_INDEX_BITS = 16 };
enum { SHARE_CELLS_FROM = TRACE_CELLS / 4 * 3, CHUNK_TRIES = 4 };

_Static_assert(TRACE_THREADS == 1 << THREAD_BITS && TRACE_CELL_INDEX == 1 << CELL_INDEX_BITS, "");

#define RELAXED memory_order_relaxed

void *trace_targets[TRACE_FUNCTIONS];
struct trace_site trace_sites[TRACE_SITES];
bool trace_keeps_timeline;

static inline size_t site_of(uintptr_t address)
{
    return (address - (uintptr_t)trace_thunks) / THUNK_SIZE;
}

/* A traced tail call returns through its caller's thunk. A loop of them must not use all up. */
static bool is_long_tail_chain(uintptr_t return_address)
{
    for (int length = 0; length < MOST_TAIL_CALLS; length++) {
        if (site_of(return_address) >= TRACE_SITES)
            return false;
        return_address = trace_sites[site_of(return_address)].return_address;
    }
    return true;
}

static inline void *find_thunk(uintptr_t return_address)
{
    size_t site = spread_bits(return_address, TRACE_SITE_BITS);
    for (int probe = 0; probe < MOST_PROBES; probe++, site = (site + 1) % TRACE_SITES) {
        uintptr_t owner = atomic_load_explicit(&trace_sites[site].return_address, RELAXED);
        /* The first place in each page holds the constant of the unwind rule. */
        if (UNLIKELY(!owner) && site % THUNKS_PER_PAGE != 0) {
            if (is_long_tail_chain(return_address))
                return NULL;
            if (atomic_compare_exchange_strong(&trace_sites[site].return_address, &owner,
                                               return_address))
                owner = return_address;
        }
        if (owner == return_address)
            return trace_thunks + site * THUNK_SIZE;
    }
    return NULL;
}

static void give_up_chunk(struct trace_stream *stream, struct trace_thread *thread)
{
    if (thread->chunk)
        atomic_store(&stream->chunks[(thread->chunk - 1) % TRACE_CHUNKS].state, CHUNK_FULL);
    thread->chunk = 0;
}

/* A thread's slot goes by its thread pointer, so a new thread takes over that of a dead one. */
static inline struct trace_thread *find_thread(struct trace_stream *stream)
{
    uintptr_t pointer = machine_thread_pointer();
    size_t index = spread_bits(pointer, THREAD_BITS);
    for (int probe = 0; probe < MOST_PROBES; probe++, index = (index + 1) % TRACE_THREADS) {
        struct trace_thread *thread = &stream->threads[index];
        uint64_t owner = atomic_load_explicit(&thread->pointer, RELAXED);
        if (UNLIKELY(!owner) && atomic_compare_exchange_strong(&thread->pointer, &owner, pointer)) {
            stream->thread_list[atomic_fetch_add(&stream->thread_count, 1) % TRACE_THREADS] =
                (uint32_t)index + 1;
            owner = pointer;
        }
        if (owner != pointer)
            continue;
        if (UNLIKELY(thread->tid != tool_thread_id(pointer))) {
            give_up_chunk(stream, thread);
            thread->busy = thread->depth = 0;
            thread->tid = tool_thread_id(pointer);
        }
        return thread;
    }
    return NULL;
}

/* A handler runs deeper in the stack. A mark from no higher up was left by a longjmp out of one. */
static inline bool begin_booking(struct trace_thread *thread, uint64_t place)
{
    if (UNLIKELY(thread->busy > place))
        return false;
    thread->busy = place;
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

static inline void end_booking(struct trace_thread *thread)
{
    atomic_signal_fence(memory_order_seq_cst);
    thread->busy = 0;
}

/* With cells running short, a new thread adds to its predecessor's, which then names no thread. */
static uint32_t new_cell(struct trace_stream *stream, int32_t tid, uint32_t function, uint32_t old)
{
    uint32_t used = atomic_load_explicit(&stream->cell_count, RELAXED);
    if (old < TRACE_CELLS && used >= SHARE_CELLS_FROM) {
        stream->cells[old].tid = 0;
        return old;
    }
    uint32_t index = used < TRACE_CELLS ? atomic_fetch_add(&stream->cell_count, 1) : used;
    if (index >= TRACE_CELLS)
        return TRACE_CELLS;
    stream->cells[index].tid = tid;
    atomic_store(&stream->cells[index].function, function + 1);
    return index;
}

/* Returns TRACE_CELLS if there is no room. An entry holds its key, and below that its cell. */
static inline uint32_t find_cell(struct trace_stream *stream, const struct trace_thread *thread,
                                 uint32_t function)
{
    uint64_t key = (uint64_t)(thread - stream->threads) * TRACE_FUNCTIONS + function + 1;
    size_t at = spread_bits(key, CELL_INDEX_BITS);
    for (int probe = 0; probe < MOST_PROBES; probe++, at = (at + 1) % TRACE_CELL_INDEX) {
        uint64_t entry = atomic_load_explicit(&stream->cell_index[at], RELAXED);
        if (UNLIKELY(!entry) && atomic_compare_exchange_strong(&stream->cell_index[at], &entry,
                                                               key << 32 | TRACE_CELLS))
            entry = key << 32 | TRACE_CELLS;
        if (entry >> 32 != key)
            continue;
        uint32_t cell = (uint32_t)entry;
        if (UNLIKELY(cell >= TRACE_CELLS || stream->cells[cell].tid != thread->tid)) {
            cell = new_cell(stream, thread->tid, function, cell);
            atomic_store_explicit(&stream->cell_index[at], key << 32 | cell, RELAXED);
        }
        return cell;
    }
    return TRACE_CELLS;
}

/* The thread now runs at `place`, so it is no longer inside any call that was made below that. */
static uint32_t tidy_frames(struct trace_thread *thread, uint32_t depth, uint64_t place,
                            bool is_tail)
{
    while (depth && !is_tail && thread->frames[depth - 1].place == place)
        depth--;
    for (uint32_t i = depth; i && thread->frames[i - 1].place + is_tail <= place; i--)
        thread->frames[i - 1].left = 1;
    if (depth < TRACE_DEPTH)
        return depth;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < depth; i++)
        if (!thread->frames[i].left)
            thread->frames[kept++] = thread->frames[i];
    return kept;
}

static inline uint32_t depth_of(const struct trace_thread *thread)
{
    uint32_t depth = thread->depth;
    return depth <= TRACE_DEPTH ? depth : 0;
}

static inline void *open_frame(struct trace_thread *thread, uint32_t cell, uint64_t place,
                               uintptr_t return_address)
{
    uint32_t depth = depth_of(thread);
    if (UNLIKELY(depth && (depth == TRACE_DEPTH || thread->frames[depth - 1].place <= place)))
        thread->depth = depth =
            tidy_frames(thread, depth, place, site_of(return_address) < TRACE_SITES);
    void *thunk = depth < TRACE_DEPTH ? find_thunk(return_address) : NULL;
    if (thunk) {
        thread->frames[depth] =
            (struct trace_frame){place, machine_ticks(), thread->accounted, cell, 0};
        thread->depth = depth + 1;
    }
    return thunk;
}

struct trace_route trace_enter(uint32_t function, uint64_t place, uintptr_t return_address)
{
    struct trace_route route = {trace_targets[function], NULL};
    struct trace_stream *stream = tool_stream();
    if (!stream)
        return route;
    struct trace_thread *thread = find_thread(stream);
    uint32_t cell = TRACE_CELLS;
    if (thread && begin_booking(thread, place)) {
        cell = find_cell(stream, thread, function);
        if (cell < TRACE_CELLS) {
            stream->cells[cell].calls++;
            route.thunk = open_frame(thread, cell, place, return_address);
        }
        end_booking(thread);
    }
    if (UNLIKELY(cell >= TRACE_CELLS) && !atomic_fetch_add(&stream->untimed[function], 1))
        stream->any_untimed = 1;
    return route;
}

static void take_chunk(struct trace_stream *stream, struct trace_thread *thread)
{
    for (int attempt = 0; attempt < CHUNK_TRIES && !thread->chunk; attempt++) {
        uint32_t index = atomic_fetch_add(&stream->chunk_cursor, 1) % TRACE_CHUNKS,
                 state = CHUNK_FREE;
        if (atomic_compare_exchange_strong(&stream->chunks[index].state, &state, CHUNK_FILLING)) {
            stream->chunks[index].tid = thread->tid;
            thread->chunk = index + 1;
        }
    }
}

__attribute__((noinline)) static void
add_event(struct trace_stream *stream, struct trace_thread *thread, struct trace_event event)
{
    take_chunk(stream, thread);
    if (!thread->chunk) {
        atomic_fetch_add_explicit(&stream->dropped_events, 1, RELAXED);
        return;
    }
    uint32_t index = (thread->chunk - 1) % TRACE_CHUNKS;
    uint32_t count =
        atomic_load_explicit(&stream->chunks[index].count, RELAXED) % TRACE_CHUNK_EVENTS;
    stream->events[index][count] = event;
    atomic_store_explicit(&stream->chunks[index].count, count + 1, memory_order_release);
    if (count + 1 == TRACE_CHUNK_EVENTS)
        give_up_chunk(stream, thread);
}

/* Later frames stay: a suspended coroutine may yet return from them. */
static inline bool take_frame(struct trace_thread *thread, uint64_t place,
                              struct trace_frame *frame)
{
    uint32_t depth = depth_of(thread), found = depth;
    while (found && thread->frames[found - 1].place != place)
        found--;
    if (!found)
        return false;
    *frame = thread->frames[found - 1];
    for (; UNLIKELY(found < depth); found++) {
        thread->frames[found - 1] = thread->frames[found];
        thread->frames[found - 1].left = 1;
    }
    thread->depth = depth - 1;
    return true;
}

static inline void book_return(struct trace_stream *stream, struct trace_thread *thread,
                               const struct trace_frame *frame, uint64_t now)
{
    uint64_t ticks = now > frame->start ? now - frame->start : 0;
    uint64_t children = thread->accounted - frame->accounted;
    uint64_t self = ticks > children ? ticks - children : 0;
    struct trace_cell *cell = &stream->cells[frame->cell % TRACE_CELLS];
    thread->accounted += self;
    cell->total += ticks;
    cell->self += self;
    cell->buckets[trace_bucket(ticks)]++;
    if (UNLIKELY(ticks > cell->longest))
        cell->longest = ticks;
    if (trace_keeps_timeline)
        add_event(stream, thread, (struct trace_event){frame->start, ticks, cell->function - 1});
}

uintptr_t trace_leave(uint64_t place, uintptr_t in_thunk)
{
    uint64_t now = machine_ticks();
    struct trace_stream *stream = tool_stream();
    struct trace_thread *thread = stream ? find_thread(stream) : NULL;
    if (thread && begin_booking(thread, place)) {
        struct trace_frame frame;
        if (take_frame(thread, place, &frame))
            book_return(stream, thread, &frame, now);
        end_booking(thread);
    }
    return atomic_load_explicit(&trace_sites[site_of(in_thunk)].return_address, RELAXED);
}
