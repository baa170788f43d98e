/*
 * The hot path of tracing. All that it calls is built without vector registers, so arguments,
 * results and errno pass through untouched.
 */
#include "target/trace/callers.h"
#include "target/trace/guesses.h"
#include "target/trace/stacks.h"
#include "target/trace/thunks.h"

enum { MOST_PROBES = 64, CELL_INDEX_BITS = 16 };
enum { CHUNK_TRIES = 4, SHORTCUT_BITS = 15 };

_Static_assert(TRACE_CELL_INDEX == 1 << CELL_INDEX_BITS, "");

#define RELAXED memory_order_relaxed
#define APART static __attribute__((noinline))

void *trace_targets[TRACE_FUNCTIONS];
bool trace_called[TRACE_FUNCTIONS];
struct trace_view trace_view;

/* A guess at a call's site cell, which saves three searches. The cell says if it is right. */
static uint16_t shortcuts[1 << SHORTCUT_BITS];
_Static_assert(TRACE_SITE_CELLS <= UINT16_MAX + 1 && TRACE_SITES <= UINT16_MAX + 1, "");

static void give_up_chunk(struct trace_stream *stream, struct trace_thread *thread)
{
    if (thread->chunk)
        atomic_store(&stream->chunks[(thread->chunk - 1) % TRACE_CHUNKS].state, CHUNK_FULL);
    thread->chunk = 0;
}

__attribute__((noinline)) static struct trace_thread *add_thread(struct stream_use use)
{
    struct trace_stream *stream = use.stream;
    if (!use.user || stream->thread_count >= trace_view.thread_limit)
        return NULL;
    uint32_t index = atomic_fetch_add(&stream->thread_count, 1);
    return index < trace_view.thread_limit ? use.user->own = &trace_view.threads[index] : NULL;
}

/* A new thread may take over the record of a dead one. */
static inline struct trace_thread *find_thread(struct stream_use use)
{
    struct trace_thread *thread = use.user && use.user->own ? use.user->own : add_thread(use);
    int32_t tid = tool_thread_id(machine_thread_pointer());
    if (UNLIKELY(thread && thread->tid != tid)) {
        give_up_chunk(use.stream, thread);
        thread->busy = thread->depth = 0;
        thread->tid = tid;
    }
    return thread;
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
    if (old < TRACE_CELLS && used >= trace_view.cell_limit / 4 * 3) {
        trace_view.cells[old].tid = 0;
        return old;
    }
    uint32_t index = used < trace_view.cell_limit ? atomic_fetch_add(&stream->cell_count, 1) : used;
    if (index >= trace_view.cell_limit)
        return TRACE_CELLS;
    trace_view.cells[index].tid = tid;
    atomic_store(&trace_view.cells[index].function, function + 1);
    return index;
}

/* Returns TRACE_CELLS if there is no room. An entry holds its key, and below that its cell. */
static inline uint32_t find_cell(struct trace_stream *stream, const struct trace_thread *thread,
                                 uint32_t function)
{
    uint64_t key = (uint64_t)(thread - trace_view.threads) * TRACE_FUNCTIONS + function + 1;
    size_t at = spread_bits(key, CELL_INDEX_BITS);
    for (int probe = 0; probe < MOST_PROBES; probe++, at = (at + 1) % TRACE_CELL_INDEX) {
        uint64_t entry = atomic_load_explicit(&stream->cell_index[at], RELAXED);
        if (UNLIKELY(!entry) && atomic_compare_exchange_strong(&stream->cell_index[at], &entry,
                                                               key << 32 | TRACE_CELLS))
            entry = key << 32 | TRACE_CELLS;
        if (entry >> 32 != key)
            continue;
        uint32_t cell = (uint32_t)entry;
        if (UNLIKELY(cell >= TRACE_CELLS || trace_view.cells[cell].tid != thread->tid)) {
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

/* A tail call has left no return address in its caller, which is the latest call in flight. */
__attribute__((noinline)) static void announce_site(const struct trace_thread *thread,
                                                    uint32_t site_cell, uintptr_t return_address)
{
    if (site_of(return_address) >= TRACE_SITES) {
        site_cell_announce(site_cell, ANNOUNCES_CALL, (return_address & MACHINE_ADDRESS_MASK) - 1);
    } else if (depth_of(thread)) {
        uint32_t caller = trace_view.cells[thread->frames[depth_of(thread) - 1].cell].function - 1;
        site_cell_announce(site_cell, ANNOUNCES_TAIL_CALL,
                           (uintptr_t)trace_targets[caller % TRACE_FUNCTIONS]);
    }
}

INLINED uint64_t caller_of(const struct trace_thread *thread, uint32_t function)
{
    return (uint64_t)(uint32_t)thread->tid << 32 | function;
}

INLINED uint16_t *shortcut_of(uint64_t caller, uintptr_t return_address)
{
    return &shortcuts[spread_bits(caller + (return_address << 16), SHORTCUT_BITS)];
}

/* The last cell is the least likely to be in use. */
void trace_forget_shortcuts(void)
{
    memset(shortcuts, 0xff, sizeof shortcuts);
}

INLINED bool has_stale_frames(const struct trace_thread *thread, uint32_t depth, uint64_t place)
{
    return depth && UNLIKELY(depth >= TRACE_DEPTH || thread->frames[depth - 1].place <= place);
}

INLINED void push_frame(struct trace_thread *thread, uint32_t depth, uint64_t place, uint32_t cell,
                        uint32_t site_cell, uint64_t site_total, size_t thunk)
{
    struct trace_frame *frame = &thread->frames[depth];
    frame->place = place;
    frame->accounted = thread->accounted;
    frame->total = trace_view.cells[cell].total;
    frame->site_total = site_total;
    frame->cell = cell;
    frame->site_cell = site_cell;
    frame->thunk = (uint32_t)thunk;
    frame->left = 0;
    frame->start = machine_ticks();
    thread->depth = depth + 1;
}

/* Returns the site cell's total so far. */
static uint64_t count_site(const struct trace_thread *thread, uint32_t function, uint32_t site_cell,
                           uintptr_t return_address, const void *thunk)
{
    if (site_cell >= TRACE_SITE_CELLS)
        return 0;
    struct trace_site_cell *site = &trace_view.site_cells[site_cell];
    site->calls++;
    if (!site->announced)
        announce_site(thread, site_cell, return_address);
    if (site->announced && thunk) {
        site->thunk = (uint16_t)site_of((uintptr_t)thunk);
        site->thread = thread;
        site->caller = caller_of(thread, function);
        *shortcut_of(site->caller, return_address) = (uint16_t)site_cell;
    }
    return site->total;
}

static void *open_frame(struct trace_thread *thread, uint32_t function, uint32_t cell,
                        uint64_t place, uintptr_t return_address)
{
    uint32_t depth = depth_of(thread), site_cell = site_cell_find(cell, return_address);
    if (has_stale_frames(thread, depth, place))
        thread->depth = depth =
            tidy_frames(thread, depth, place, site_of(return_address) < TRACE_SITES);
    bool may_be_timed = depth < TRACE_DEPTH && callee_allows_thunk(trace_targets[function]);
    void *thunk = may_be_timed ? thunk_for(return_address) : NULL;
    uint64_t site_total = count_site(thread, function, site_cell, return_address, thunk);
    if (thunk)
        push_frame(thread, depth, place, cell, site_cell, site_total, site_of((uintptr_t)thunk));
    return thunk;
}

/* A call that this thread has made from here before. NULL if it is anything but that. */
INLINED void *open_known_frame(struct trace_thread *thread, uint32_t function, uint64_t place,
                               uintptr_t return_address)
{
    uint64_t caller = caller_of(thread, function);
    uint32_t depth = thread->depth, site_cell = *shortcut_of(caller, return_address);
    if (UNLIKELY(site_cell >= trace_view.site_cell_limit || has_stale_frames(thread, depth, place)))
        return NULL;
    struct trace_site_cell *site = &trace_view.site_cells[site_cell];
    size_t thunk = site->thunk % TRACE_SITES;
    uint32_t cell = site->cell;
    /* The way back is checked against private memory, since the stream can be taken away. */
    if (UNLIKELY(site->caller != caller || site->thread != thread ||
                 site->return_address != return_address ||
                 atomic_load_explicit(&trace_sites[thunk].return_address, RELAXED) !=
                     return_address))
        return NULL;
    trace_view.cells[cell].calls++;
    site->calls++;
    push_frame(thread, depth, place, cell, site_cell, site->total, thunk);
    return trace_thunks + thunk * THUNK_SIZE;
}

static inline void count_untimed(struct trace_stream *stream, uint32_t function)
{
    if (!atomic_fetch_add(&stream->untimed[function], 1))
        stream->any_untimed = 1;
}

void trace_count_untimed(uint32_t function)
{
    struct stream_use use = stream_begin_use();
    if (!use.stream)
        return;
    count_untimed(use.stream, function);
    stream_end_use(use);
}

APART struct trace_route enter_any_call(uint32_t function, uint64_t place, uintptr_t return_address)
{
    if (UNLIKELY(!trace_called[function])) {
        struct trace_route detour = guesses_divert(function);
        if (detour.target)
            return detour;
        trace_called[function] = true;
    }
    struct trace_route route = {trace_targets[function], NULL};
    struct stream_use use = stream_begin_use();
    struct trace_stream *stream = use.stream;
    if (!stream)
        return route;
    struct trace_thread *thread = find_thread(use);
    uint32_t cell = TRACE_CELLS;
    if (thread && begin_booking(thread, place)) {
        cell = find_cell(stream, thread, function);
        if (cell < TRACE_CELLS) {
            trace_view.cells[cell].calls++;
            route.thunk = open_frame(thread, function, cell, place, return_address);
        }
        end_booking(thread);
    }
    if (UNLIKELY(cell >= TRACE_CELLS))
        count_untimed(stream, function);
    stream_end_use(use);
    return route;
}

/* The thread's record, if it has one, and no other call is being booked to it. */
INLINED struct trace_thread *begin_usual_booking(struct stream_use use, uint64_t place)
{
    struct trace_thread *thread = use.user->own;
    if (UNLIKELY(!thread || thread->tid != tool_thread_id(machine_thread_pointer())))
        return NULL;
    return LIKELY(begin_booking(thread, place)) ? thread : NULL;
}

struct trace_route trace_enter(uint32_t function, uint64_t place, uintptr_t return_address)
{
    struct stream_use use =
        LIKELY(trace_called[function]) ? stream_try_use() : (struct stream_use){0};
    if (UNLIKELY(!use.stream))
        return enter_any_call(function, place, return_address);
    struct trace_thread *thread = begin_usual_booking(use, place);
    void *thunk = NULL;
    if (LIKELY(thread)) {
        thunk = open_known_frame(thread, function, place, return_address);
        end_booking(thread);
    }
    stream_end_use(use);
    if (UNLIKELY(!thunk))
        return enter_any_call(function, place, return_address);
    return (struct trace_route){trace_targets[function], thunk};
}

static void take_chunk(struct trace_stream *stream, struct trace_thread *thread, uint32_t limit)
{
    for (int attempt = 0; attempt < CHUNK_TRIES && !thread->chunk; attempt++) {
        uint32_t index = atomic_fetch_add(&stream->chunk_cursor, 1) % limit, state = CHUNK_FREE;
        if (atomic_compare_exchange_strong(&stream->chunks[index].state, &state, CHUNK_FILLING)) {
            stream->chunks[index].tid = thread->tid;
            thread->chunk = index + 1;
        }
    }
}

__attribute__((noinline)) static void
add_event(struct trace_stream *stream, struct trace_thread *thread, struct trace_event event)
{
    /* It is read once, as a later attach can change it under a thread that has stalled here. */
    uint32_t limit = *(volatile uint32_t *)&trace_view.chunk_limit;
    if (!limit)
        return;
    take_chunk(stream, thread, limit);
    if (!thread->chunk) {
        atomic_fetch_add_explicit(&stream->dropped_events, 1, RELAXED);
        return;
    }
    uint32_t index = (thread->chunk - 1) % limit;
    uint32_t count =
        atomic_load_explicit(&stream->chunks[index].count, RELAXED) % TRACE_CHUNK_EVENTS;
    trace_view.events[index][count] = event;
    atomic_store_explicit(&stream->chunks[index].count, count + 1, memory_order_release);
    if (count + 1 == TRACE_CHUNK_EVENTS)
        give_up_chunk(stream, thread);
}

INLINED bool is_frame_of(const struct trace_frame *frame, uint64_t place, uintptr_t in_thunk)
{
    return frame->place == place && frame->thunk == site_of(in_thunk);
}

/* Later frames stay: a suspended coroutine may yet return from them. */
static inline bool take_frame(struct trace_thread *thread, uint64_t place, uintptr_t in_thunk,
                              struct trace_frame *frame)
{
    uint32_t depth = depth_of(thread), found = depth;
    while (found && !is_frame_of(&thread->frames[found - 1], place, in_thunk))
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

static inline void raise_to(uint64_t *value, uint64_t least)
{
    if (*value < least)
        *value = least;
}

INLINED uint64_t ticks_since(const struct trace_frame *frame, uint64_t now)
{
    return LIKELY(now > frame->start) ? now - frame->start : 0;
}

/* A call's time includes whatever the calls inside it have added to the same total. */
INLINED void book_return(struct trace_thread *thread, const struct trace_frame *frame,
                         uint64_t ticks)
{
    uint64_t children = thread->accounted - frame->accounted;
    uint64_t self = LIKELY(ticks > children) ? ticks - children : 0;
    struct trace_cell *cell = &trace_view.cells[frame->cell];
    thread->accounted += self;
    cell->sum += ticks;
    cell->self += self;
    cell->buckets[trace_bucket(ticks)]++;
    raise_to(&cell->total, frame->total + ticks);
    raise_to(&cell->longest, ticks);
    if (LIKELY(frame->site_cell < TRACE_SITE_CELLS)) {
        struct trace_site_cell *site = &trace_view.site_cells[frame->site_cell];
        site->timed++;
        raise_to(&site->total, frame->site_total + ticks);
        raise_to(&site->longest, ticks);
    }
}

/* A limit of 0 wraps around, and so keeps nothing. */
INLINED bool is_slow(const struct trace_stream *stream, uint64_t ticks)
{
    return ticks > atomic_load_explicit(&stream->slow_ticks, RELAXED) - 1;
}

static void keep_call(struct trace_stream *stream, struct trace_thread *thread,
                      const struct trace_frame *frame, uint64_t ticks)
{
    struct trace_event event = {frame->start,
                                {{ticks, trace_view.cells[frame->cell].function - 1}}};
    add_event(stream, thread, event);
    if (is_slow(stream, ticks))
        keep_slow_call(event);
}

INLINED uintptr_t caller_behind(uintptr_t in_thunk)
{
    return atomic_load_explicit(&trace_sites[site_of(in_thunk)].return_address, RELAXED);
}

/* `now` is 0 for a call that has not returned. */
APART uintptr_t end_any_call(uint64_t place, uintptr_t in_thunk, uint64_t now)
{
    struct stream_use use = stream_begin_use();
    struct trace_thread *thread = use.stream ? find_thread(use) : NULL;
    if (thread && begin_booking(thread, place)) {
        struct trace_frame frame;
        if (take_frame(thread, place, in_thunk, &frame) && now) {
            book_return(thread, &frame, ticks_since(&frame, now));
            keep_call(use.stream, thread, &frame, ticks_since(&frame, now));
        }
        end_booking(thread);
    }
    if (use.stream)
        stream_end_use(use);
    return caller_behind(in_thunk);
}

/* The latest call, if it needs only counting. */
INLINED bool end_latest_call(const struct trace_stream *stream, struct trace_thread *thread,
                             uint64_t place, uintptr_t in_thunk, uint64_t now)
{
    uint32_t latest = thread->depth - 1;
    if (UNLIKELY(latest >= TRACE_DEPTH || !is_frame_of(&thread->frames[latest], place, in_thunk)))
        return false;
    uint64_t ticks = ticks_since(&thread->frames[latest], now);
    if (UNLIKELY(is_slow(stream, ticks)))
        return false;
    thread->depth = latest;
    book_return(thread, &thread->frames[latest], ticks);
    return true;
}

uintptr_t trace_leave(uint64_t place, uintptr_t in_thunk)
{
    uint64_t now = machine_ticks();
    if (UNLIKELY(trace_view.chunk_limit))
        return end_any_call(place, in_thunk, now);
    struct stream_use use = stream_try_use();
    if (UNLIKELY(!use.stream))
        return end_any_call(place, in_thunk, now);
    struct trace_thread *thread = begin_usual_booking(use, place);
    bool ended = false;
    if (LIKELY(thread)) {
        ended = end_latest_call(use.stream, thread, place, in_thunk, now);
        end_booking(thread);
    }
    stream_end_use(use);
    return UNLIKELY(!ended) ? end_any_call(place, in_thunk, now) : caller_behind(in_thunk);
}

uintptr_t trace_abandon(uint64_t place, uintptr_t return_address)
{
    while (site_of(return_address) < TRACE_SITES)
        return_address = end_any_call(place, return_address, 0);
    return return_address;
}
