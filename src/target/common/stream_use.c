#include "target/common/stream_use.h"

#include <sys/mman.h>

enum { LONGEST_WAIT_MS = 500 };

struct stream_user stream_users[1 << STREAM_USER_BITS];
_Atomic uint64_t stream_users_taken[COUNT_OF(stream_users) / 64];
_Atomic uint32_t stream_uses_without_record;
struct unshared_page *stream_unshared;

/* The stream. After a detach: private memory in its place, if some thread never ended its use. */
static struct {
    void *start;
    size_t size;
    bool is_lease;   /* then a forked child inherits it */
    bool is_drained; /* since it was withdrawn, every use has ended */
} home;

/* The first record after `previous` that has ever been taken. NULL is the start, and the end. */
static struct stream_user *next_user(const struct stream_user *previous)
{
    size_t at = previous ? (size_t)(previous - stream_users) + 1 : 0;
    for (; at < COUNT_OF(stream_users); at += 64 - at % 64) {
        uint64_t taken = stream_users_taken[at / 64] >> at % 64;
        if (taken)
            return &stream_users[at + (size_t)__builtin_ctzll(taken)];
    }
    return NULL;
}

static bool is_in_use(void)
{
    for (const struct stream_user *user = NULL; (user = next_user(user));)
        if (user->uses)
            return true;
    return stream_uses_without_record;
}

static void unmap_home(void)
{
    system_unmap(home.start, home.size);
    home.start = NULL;
}

static bool make_wiped_page(void)
{
    void *page = system_map(NULL, sizeof *stream_unshared);
    if (page && SYSTEM_CALL(SYS_madvise, page, sizeof *stream_unshared, MADV_WIPEONFORK) == 0)
        stream_unshared = page;
    else
        system_unmap(page, sizeof *stream_unshared);
    return stream_unshared;
}

/* Only what is set is written, so that unused pages stay untouched. */
static void reset_users(void)
{
    for (struct stream_user *user = NULL; (user = next_user(user));) {
        if (user->own)
            user->own = NULL;
        if (user->thread_pointer && !home.start) {
            user->uses = 0;
            user->thread_pointer = 0;
        }
    }
}

void *stream_adopt(void *stream, size_t size)
{
    if (!stream_unshared && !make_wiped_page())
        return NULL;
    /* A child that was made without the fork handlers may have put anything there. */
    if (!stream_unshared->has_home)
        home.start = NULL;
    stream_unshared->has_home = true;
    if (!is_in_use())
        unmap_home();
    reset_users();
    /* What had to stay behind is used again, so that it does not add up. */
    bool reused =
        home.start && size <= home.size &&
        SYSTEM_CALL(SYS_mremap, stream, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, home.start) >= 0;
    if (!reused)
        home.start = stream, home.size = size;
    home.is_lease = home.is_drained = false;
    return home.start;
}

void stream_publish(void)
{
    stream_unshared->lease.owner = NULL;
    stream_unshared->published = home.start;
}

bool stream_is_left_behind(void)
{
    return home.start;
}

void stream_publish_lease(void *stream, size_t size, struct stream_lease lease)
{
    reset_users();
    home.start = stream, home.size = size, home.is_lease = true;
    ((struct stream_head *)stream)->open = 1;
    stream_unshared->has_home = true;
    stream_unshared->lease = lease;
    stream_unshared->published = stream;
}

static void replace_with_private_memory(void)
{
    if (system_map(home.start, home.size))
        SYSTEM_CALL(SYS_madvise, home.start, home.size, MADV_DONTDUMP);
}

void stream_withdraw(void)
{
    stream_unshared->published = NULL;
    /*
     * A thread that still saw the stream had marked its use first. Dropping the pages interrupts
     * each processor that runs such a thread, and with a pause that lets the mark reach us.
     */
    SYSTEM_CALL(SYS_madvise, home.start, home.size, MADV_DONTNEED);
    int waited = 0;
    do
        system_nap();
    while (is_in_use() && ++waited < LONGEST_WAIT_MS);
    home.is_drained = waited < LONGEST_WAIT_MS;
}

void stream_retire(void)
{
    if (stream_is_published())
        stream_withdraw();
    if (home.is_drained || !is_in_use())
        unmap_home();
    else
        replace_with_private_memory();
    home.is_drained = false;
}

static void forget_other_threads(void)
{
    for (struct stream_user *user = NULL; (user = next_user(user));)
        if (user->uses && user->thread_pointer != machine_thread_pointer())
            user->uses = 0;
    if (stream_uses_without_record && stream_find_user())
        stream_uses_without_record = 0;
}

/*
 * The child has no stream. If a signal handler forked it in the middle of a use, it needs one. But
 * the program's own fork handlers may have run first, and put something into the gap.
 */
void stream_forget_parent(void)
{
    forget_other_threads();
    bool is_needed = home.start && is_in_use();
    if (is_needed && home.is_lease)
        replace_with_private_memory();
    else if (!is_needed || !system_fill_gap(home.start, home.size))
        home.start = NULL;
}
