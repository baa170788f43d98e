/*
 * How the program's threads use a tool's stream. Each marks its use, so that the stream can be
 * unmapped after a detach. That takes no atomic operation, and is safe in a signal handler.
 */
#ifndef PERCH_TARGET_COMMON_STREAM_USE_H
#define PERCH_TARGET_COMMON_STREAM_USE_H

#include "target/common/tool.h"
#include "wire/nursery.h"

#pragma GCC visibility push(hidden)

enum { STREAM_USER_BITS = 12, STREAM_USER_PROBES = 64 };

/* It goes by the thread pointer, so a new thread takes over the record of a dead one. */
struct stream_user {
    _Alignas(64) _Atomic uintptr_t thread_pointer;
    _Atomic uint32_t uses; /* more than one in a signal handler */
    uintptr_t place;       /* where on the stack the outermost use began */
    void *own;             /* for the tool; NULL at each attach */
};

struct stream_use {
    void *stream;             /* NULL if nothing is being recorded; then the use needs no end */
    struct stream_user *user; /* NULL if there are more threads than records */
};

extern struct stream_user stream_users[1 << STREAM_USER_BITS];
extern _Atomic uint32_t stream_uses_without_record;

/* A bit for each record that has ever been taken. It spares each forked child reading them all. */
extern _Atomic uint64_t stream_users_taken[COUNT_OF(stream_users) / 64];

/* A forked child's right to a slot of a nursery. */
struct stream_lease {
    const _Atomic uint32_t *owner; /* NULL in the process that the tool is attached to */
    const _Atomic uint64_t *slot;
    uint64_t claim;
};

/* The kernel wipes this page in a forked child, even one that runs no fork handlers. */
extern struct unshared_page {
    struct stream_head *_Atomic published;
    struct stream_lease lease;
    bool has_home; /* stream_use.c's record of the mapping is about this process */
} * stream_unshared;

static inline bool stream_is_published(void)
{
    return atomic_load_explicit(&stream_unshared->published, memory_order_relaxed);
}

/* Whether the agent's thread serves the tool here. A forked child has none. */
static inline bool stream_has_agent(void)
{
    return stream_is_published() && !stream_unshared->lease.owner;
}

static inline bool stream_lease_is_over(void)
{
    const struct stream_lease *lease = &stream_unshared->lease;
    return UNLIKELY(lease->owner) &&
           (!(atomic_load_explicit(lease->owner, memory_order_relaxed) & NURSERY_OWNER_ID) ||
            atomic_load_explicit(lease->slot, memory_order_relaxed) != lease->claim);
}

static inline struct stream_user *stream_find_user(void)
{
    uintptr_t self = machine_thread_pointer();
    size_t index = spread_bits(self, STREAM_USER_BITS);
    for (int probe = 0; probe < STREAM_USER_PROBES; probe++) {
        size_t at = (index + (size_t)probe) % COUNT_OF(stream_users);
        struct stream_user *user = &stream_users[at];
        uintptr_t owner = atomic_load_explicit(&user->thread_pointer, memory_order_relaxed);
        if (UNLIKELY(!owner)) {
            atomic_fetch_or(&stream_users_taken[at / 64], UINT64_C(1) << at % 64);
            if (atomic_compare_exchange_strong(&user->thread_pointer, &owner, self))
                owner = self;
        }
        if (owner == self)
            return user;
    }
    return NULL;
}

static inline void stream_count_use(struct stream_user *user, int32_t change)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (UNLIKELY(!user))
        atomic_fetch_add(&stream_uses_without_record, (uint32_t)change);
    else
        atomic_store_explicit(
            &user->uses, atomic_load_explicit(&user->uses, memory_order_relaxed) + (uint32_t)change,
            memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
}

/* Two uses cannot share a place. So a handler has jumped out of the earlier, which will not end. */
static inline void stream_note_place(struct stream_user *user, uintptr_t place)
{
    if (LIKELY(!atomic_load_explicit(&user->uses, memory_order_relaxed)))
        user->place = place;
    else if (user->place == place)
        atomic_store_explicit(&user->uses, 0, memory_order_relaxed);
}

static inline void stream_end_use(struct stream_use use)
{
    stream_count_use(use.user, -1);
}

INLINED struct stream_use stream_begin_use_as(struct stream_user *user)
{
    if (user)
        stream_note_place(user, machine_stack_pointer());
    stream_count_use(user, 1);
    struct stream_head *head =
        atomic_load_explicit(&stream_unshared->published, memory_order_acquire);
    if (UNLIKELY(!head || stream_lease_is_over() ||
                 !atomic_load_explicit(&head->open, memory_order_relaxed))) {
        stream_count_use(user, -1);
        head = NULL;
    }
    return (struct stream_use){head, user};
}

static inline struct stream_use stream_begin_use(void)
{
    return stream_is_published() ? stream_begin_use_as(stream_find_user()) : (struct stream_use){0};
}

/* For a hot path. It also gives no stream where the thread's record would take a search. */
INLINED struct stream_use stream_try_use(void)
{
    uintptr_t self = machine_thread_pointer();
    struct stream_user *user = &stream_users[spread_bits(self, STREAM_USER_BITS)];
    if (UNLIKELY(!stream_is_published() ||
                 atomic_load_explicit(&user->thread_pointer, memory_order_relaxed) != self))
        return (struct stream_use){0};
    return stream_begin_use_as(user);
}

/* Sets the member of struct stream_head at that offset, if something is being recorded. */
static inline void stream_raise_flag(size_t offset)
{
    struct stream_use use = stream_begin_use();
    if (!use.stream)
        return;
    *(_Atomic uint32_t *)(void *)((char *)use.stream + offset) = 1;
    stream_end_use(use);
}

/* ---- On the agent's thread ---- */

/* Returns where the stream now is, or NULL. */
void *stream_adopt(void *stream, size_t size);

/* Lets the program's threads at it. */
void stream_publish(void);

/* Ends that, and waits a bounded time for their uses. The second also takes the stream away. */
void stream_withdraw(void);
void stream_retire(void);

/* Whether private memory has had to take the place of a stream that was still in use. */
bool stream_is_left_behind(void);

/* ---- In the fork handler ---- */

void stream_forget_parent(void);
void stream_publish_lease(void *stream, size_t size, struct stream_lease lease);

#pragma GCC visibility pop

#endif
