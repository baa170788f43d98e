#include "collect/run.h"

#include "base/parallel.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

/* A pidfd tells of an exit at once. Polling finds an exec or a detach, and serves older kernels. */
#define POLL_INTERVAL (10 * MILLISECOND)
#define IDLE_POLL_INTERVAL (250 * MILLISECOND)
#define POLL_INTERVAL_PER_MEMBER (200 * MICROSECOND)

enum { MOST_LATE_STARTS = 16, OWN_DESCRIPTORS = 2 };

bool is_natural_end(const perch_error *error)
{
    enum perch_code code = perch_error_code(error);
    return code == PERCH_ERROR_EXITED || code == PERCH_ERROR_EXECED || code == PERCH_ERROR_STATE;
}

int open_pidfd(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

static void forbid_suspending(sigset_t *before)
{
    sigset_t suspending;
    sigemptyset(&suspending);
    sigaddset(&suspending, SIGTSTP);
    pthread_sigmask(SIG_BLOCK, &suspending, before);
}

void run_unsuspended(size_t count, void (*work)(void *context, size_t index), void *context)
{
    sigset_t before;
    forbid_suspending(&before);
    run_in_parallel(count, work, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static bool is_interrupted(const struct run *run)
{
    return run->is_interrupted && run->is_interrupted();
}

static perch_error *enlist(struct run *run, struct member *member)
{
    struct member **slot = array_append(&run->members, &run->count, sizeof(void *));
    if (!slot)
        return error_no_memory();
    *slot = member;
    *member = (struct member){.pid = member->pid,
                              .state = member->state,
                              .is_followed = member->is_followed,
                              .is_covered = member->is_covered,
                              .is_late = run->is_open,
                              .run = run,
                              .phase = MEMBER_QUEUED,
                              .pidfd = -1};
    return NULL;
}

/* Takes a member off the list, which closes up. It may be freed afterwards. */
static struct member *unlist(struct run *run, size_t index)
{
    struct member *member = run->members[index];
    memmove(run->members + index, run->members + index + 1,
            (--run->count - index) * sizeof(void *));
    close_variable(&member->pidfd);
    member->phase = MEMBER_OUTSIDE;
    return member;
}

static perch_error *cancelled(void)
{
    return error_as_refusal(error_new(PERCH_ERROR_CANCELLED, "interrupted before the attach"));
}

static void start_member(struct member *member)
{
    struct run *run = member->run;
    member->error = is_interrupted(run) ? cancelled() : run->steps->start(run, member);
}

static void prepare_member(struct run *run, struct member *member)
{
    member->pidfd = open_pidfd(member->pid);
    if (run->steps->prepare)
        run->steps->prepare(run, member);
}

static void open_member(struct run *run, struct member *member)
{
    member->phase = MEMBER_OPEN;
    member->was_open = true;
    if (run->steps->open)
        run->steps->open(run, member);
}

static void close_member(struct run *run, struct member *member)
{
    if (member->phase != MEMBER_OPEN)
        return;
    member->phase = MEMBER_CLOSED;
    if (run->steps->close)
        run->steps->close(run, member);
}

/* The reason why it ended stays, unless the stop itself has failed. */
static void stop_member(struct run *run, struct member *member)
{
    perch_error *error = run->steps->stop(run, member);
    member->error = error && !is_natural_end(error) ? error_first(error, member->error)
                                                    : error_first(member->error, error);
}

static void start_nth(void *context, size_t index)
{
    start_member(((struct run *)context)->members[index]);
}

perch_error *run_start(struct run *run, struct member *members, size_t count)
{
    perch_error *error = NULL;
    for (size_t i = 0; !error && i < count; i++)
        error = enlist(run, &members[i]);
    if (!error)
        run_unsuspended(run->count, start_nth, run);
    for (size_t i = run->count; i-- > 0;) {
        if (error || run->members[i]->error)
            unlist(run, i);
        else
            run->members[i]->phase = MEMBER_CLOSED;
    }
    return error;
}

void run_open(struct run *run)
{
    run->is_open = true;
    for (size_t i = 0; i < run->count; i++)
        prepare_member(run, run->members[i]);
    run->opened_at = now_ns();
    for (size_t i = 0; i < run->count; i++)
        if (run->members[i]->phase == MEMBER_CLOSED)
            open_member(run, run->members[i]);
}

perch_error *run_add(struct run *run, struct member *member)
{
    return run->is_open ? enlist(run, member) : error_new(PERCH_ERROR_STATE, "the run is over");
}

static void *start_late(void *argument)
{
    struct member *member = argument;
    int started_fd = member->run->started_fd;
    start_member(member);
    member->start_is_over = true;
    eventfd_write(started_fd, 1);
    return NULL;
}

static void begin_late_start(struct run *run, struct member *member)
{
    if (!run->starting && (run->started_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0) {
        member->error = error_system(errno, "cannot start on process %d", member->pid);
        return;
    }
    /* The new thread sets the member's error, perhaps before this call returns. */
    perch_error *error = thread_start(&member->starter, start_late, member);
    if (error) {
        member->error = error;
        if (!run->starting)
            close(run->started_fd);
        return;
    }
    member->phase = MEMBER_STARTING;
    if (run->starting++ == 0)
        forbid_suspending(&run->mask_before_starts);
}

static void end_late_start(struct run *run, struct member *member)
{
    pthread_join(member->starter, NULL);
    member->phase = MEMBER_CLOSED;
    if (--run->starting == 0) {
        close(run->started_fd);
        pthread_sigmask(SIG_SETMASK, &run->mask_before_starts, NULL);
    }
}

/* Moves one member on. False if it has to leave. */
static bool serve(struct run *run, struct member *member, uint64_t now, bool poll_all)
{
    if (member->phase == MEMBER_QUEUED && run->starting < MOST_LATE_STARTS)
        begin_late_start(run, member);
    if (member->phase == MEMBER_STARTING && member->start_is_over)
        end_late_start(run, member);
    if (member->phase == MEMBER_STARTING || member->phase == MEMBER_QUEUED)
        return member->phase == MEMBER_STARTING || !member->error;
    if (member->error)
        return false;
    if (member->phase == MEMBER_CLOSED) {
        prepare_member(run, member);
        open_member(run, member);
    }
    if (poll_all && (member->error = run->steps->poll(run, member))) {
        close_member(run, member);
        stop_member(run, member);
        return false;
    }
    if (run->steps->take && now >= member->take_at)
        member->take_at = now + run->steps->take(run, member);
    return true;
}

/* Sleeps until `wake_at` or some news. Sets `*exited` if a process has ended. */
static perch_error *sleep_until(struct run *run, uint64_t wake_at, bool *exited)
{
    AUTO_FREE struct pollfd *watched = calloc(run->count + OWN_DESCRIPTORS, sizeof *watched);
    if (!watched)
        return error_no_memory();
    for (size_t i = 0; i < run->count; i++) {
        const struct member *member = run->members[i];
        watched[i] = (struct pollfd){member->pidfd, POLLIN, 0};
        if (member->phase == MEMBER_OPEN && run->steps->take)
            wake_at = MIN(wake_at, member->take_at);
        if (member->phase == MEMBER_QUEUED && run->starting < MOST_LATE_STARTS)
            wake_at = 0;
    }
    watched[run->count] = (struct pollfd){run->interrupt_fd, POLLIN, 0};
    watched[run->count + 1] = (struct pollfd){run->starting ? run->started_fd : -1, POLLIN, 0};
    uint64_t now = now_ns(), delay = wake_at > now ? wake_at - now : 0;
    struct timespec limit = {(time_t)(delay / SECOND), (long)(delay % SECOND)};
    if (ppoll(watched, run->count + OWN_DESCRIPTORS, &limit, NULL) < 0 && errno != EINTR)
        return error_system(errno, "cannot wait for the targets");
    if (watched[run->count + 1].revents)
        eventfd_read(run->started_fd, &(eventfd_t){0});
    for (size_t i = 0; i < run->count; i++) {
        if (watched[i].revents) {
            *exited = true;
            close(run->members[i]->pidfd);
            run->members[i]->pidfd = -1;
        }
    }
    return NULL;
}

/* A poll finds an exec. A run with no data to take slows down once wrappers have had their time. */
static uint64_t poll_interval(const struct run *run, uint64_t now)
{
    uint64_t usual = MAX(POLL_INTERVAL, run->count * POLL_INTERVAL_PER_MEMBER);
    uint64_t idle = MIN((now - run->opened_at) / 2, IDLE_POLL_INTERVAL);
    return run->steps->take || run->is_prompt ? usual : MAX(usual, idle);
}

perch_error *run_watch(struct run *run, uint64_t duration_ns)
{
    uint64_t end = run->opened_at + MIN(duration_ns, UINT64_MAX - run->opened_at);
    uint64_t poll_at = now_ns() + POLL_INTERVAL;
    perch_error *error = NULL;
    while (!error && (run->count || run->expects_more) && !is_interrupted(run)) {
        bool exited = false;
        uint64_t wake_at = MIN(end, run->steps->tend ? MIN(poll_at, run->tend_at) : poll_at);
        error = sleep_until(run, wake_at, &exited);
        uint64_t now = now_ns();
        if (error || now >= end)
            break;
        bool poll_all = exited || now >= poll_at;
        if (poll_all)
            poll_at = now + poll_interval(run, now);
        /* A round of many busy members must not outlast the window. */
        for (size_t i = 0; i < run->count && now_ns() < end;) {
            if (serve(run, run->members[i], now, poll_all))
                i++;
            else
                run->steps->left(run, unlist(run, i));
        }
        if (run->steps->tend && now >= run->tend_at)
            run->tend_at = now + run->steps->tend(run);
        error = run->steps->check ? run->steps->check(run) : NULL;
    }
    return error;
}

void run_close(struct run *run)
{
    run->is_open = false;
    for (size_t i = 0; i < run->count; i++)
        close_member(run, run->members[i]);
}

static void stop_nth(void *context, size_t index)
{
    struct run *run = context;
    if (run->members[index]->phase == MEMBER_CLOSED && !run->members[index]->error)
        stop_member(run, run->members[index]);
}

void run_stop(struct run *run)
{
    for (size_t i = 0; i < run->count; i++)
        if (run->members[i]->phase == MEMBER_STARTING)
            end_late_start(run, run->members[i]);
    run_unsuspended(run->count, stop_nth, run);
    while (run->count)
        run->steps->left(run, unlist(run, 0));
    free(run->members);
    run->members = NULL;
}
