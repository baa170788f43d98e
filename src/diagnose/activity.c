#include "diagnose/activity.h"

/* A lock's functions lie this close to the wait. Names further out are about something else. */
enum { LOCK_FRAMES = 8 };

static const struct profile_function *function_at(const struct profile *profile, size_t frame)
{
    return &profile->functions[profile->frames[frame].function];
}

/* Only the name itself counts, and not the types of its arguments. */
static const char *find_in_name(const char *name, const char *word)
{
    const char *found = strcasestr(name, word);
    return found && found < name + strcspn(name + 1, "(<") + 1 ? found : NULL;
}

/* Neither "block", "clock" and "unlock" take one, nor does what is "locked" already. */
static bool names_a_lock(const char *name)
{
    const char *lock = find_in_name(name, "lock");
    bool inside_a_word = lock && lock > name && *lock == 'l' && strchr("bBcCn", lock[-1]);
    return (lock && !inside_a_word && strncasecmp(lock, "locked", 6) != 0) ||
           find_in_name(name, "mutex");
}

/* Rust, Python and databases build their own locks, which the kernel sees as any other wait. */
static bool is_under_lock_function(const struct profile *profile, size_t frame)
{
    bool found = false;
    for (int i = 0; frame && i < LOCK_FRAMES; i++, frame = profile->frames[frame].parent) {
        const struct profile_function *function = function_at(profile, frame);
        /* Python's library makes its events and queues out of locks. */
        if (function->language == LANGUAGE_PYTHON)
            return function->own ? found || !i : strstr(function->name, "acquire") != NULL;
        found |= names_a_lock(function->name);
    }
    return found;
}

static bool is_openmp(const char *library)
{
    return starts_with(library, "libgomp") || starts_with(library, "libomp") ||
           starts_with(library, "libiomp");
}

static bool is_under_barrier(const struct profile *profile, size_t frame, bool waits)
{
    bool only_libc = true;
    for (; frame; frame = profile->frames[frame].parent) {
        const struct profile_function *function = function_at(profile, frame);
        bool talks_to_ranks = starts_with(function->name, "c10d::") ||
                              strstr(function->source, "/torch/distributed/distributed_c10d");
        if (function->own)
            return false;
        if ((only_libc && is_openmp(function->library)) ||
            (waits && (talks_to_ranks || find_in_name(function->name, "barrier"))))
            return true;
        only_libc &= starts_with(function->library, "libc.") || *function->library == '[';
    }
    return false;
}

bool wait_serves(const struct profile_wait *wait)
{
    return strstr(wait->object, "listening on") || strstr(wait->object, "client") ||
           starts_with(wait->call, "accept");
}

static bool is_transfer_out(const struct profile_wait *wait)
{
    return strstr(wait->call, "write") || starts_with(wait->call, "send");
}

static enum activity activity_of_descriptor(const struct profile_wait *wait)
{
    bool from_user = strstr(wait->object, "standard input") ||
                     starts_with(wait->object, "/dev/pts/") ||
                     starts_with(wait->object, "/dev/tty");
    bool is_socket = strcmp(wait->kind, "file") != 0;
    return !is_transfer_out(wait) && (from_user || (is_socket && wait_serves(wait))) ? ACTIVITY_IDLE
                                                                                     : ACTIVITY_IO;
}

bool wait_is_loop_at_rest(const struct profile_wait *wait)
{
    return strcmp(wait->kind, "poll") == 0 && strstr(wait->object, " this process");
}

/* A poll of one connection is a read with a time-out. One of several is an event loop. */
static bool polls_one_peer(const struct profile_wait *wait)
{
    return strcmp(wait->kind, "poll") == 0 && !strchr(wait->object, ',') &&
           !(wait->timed && wait_is_loop_at_rest(wait)) &&
           (strstr(wait->object, " peer ") || starts_with(wait->object, "unix socket") ||
            starts_with(wait->object, "pipe from process"));
}

static enum activity activity_of_wait(const struct profile *profile, const struct profile_row *row)
{
    static const struct {
        const char *kind;
        enum activity activity;
    } by_kind[] = {
        {"mutex", ACTIVITY_LOCK},     {"rwlock", ACTIVITY_LOCK},       {"file lock", ACTIVITY_LOCK},
        {"barrier", ACTIVITY_SYNC},   {"sleep", ACTIVITY_TIMER},       {"join", ACTIVITY_RELATIVE},
        {"child", ACTIVITY_RELATIVE}, {"page fault", ACTIVITY_PAGING}, {"memory", ACTIVITY_PAGING},
        {"condition", ACTIVITY_IDLE}, {"signal", ACTIVITY_IDLE},
    };
    const struct profile_wait *wait = &profile->waits[row->wait];
    for (size_t i = 0; i < COUNT_OF(by_kind); i++)
        if (strcmp(wait->kind, by_kind[i].kind) == 0)
            return by_kind[i].activity;
    if (strcmp(wait->kind, "file") == 0 || strcmp(wait->kind, "pipe") == 0 ||
        strcmp(wait->kind, "socket") == 0 || polls_one_peer(wait))
        return activity_of_descriptor(wait);
    if (strstr(wait->remark, "state D"))
        return ACTIVITY_IO;
    return is_under_lock_function(profile, row->frame) ? ACTIVITY_LOCK : ACTIVITY_IDLE;
}

enum activity activity_of(const struct profile *profile, const struct place *places,
                          const struct profile_row *row)
{
    if (row->state == STATE_STOPPED)
        return ACTIVITY_HALTED;
    if (row->state == STATE_GIL)
        return ACTIVITY_GIL;
    bool waits = row->state == STATE_WAITING;
    if (places[row->frame].collective || is_under_barrier(profile, row->frame, waits))
        return ACTIVITY_SYNC;
    if (waits)
        return activity_of_wait(profile, row);
    return row->state == STATE_READY ? ACTIVITY_READY : ACTIVITY_RUNNING;
}
