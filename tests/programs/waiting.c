/* Blocked in a system call, which must neither fail nor end early. */
#include "scenario.h"

#include <errno.h>
#include <linux/aio_abi.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { WAIT_MS = 15 };
static const struct timespec wait_time = {0, WAIT_MS * 1000000L};
static int fd, pair[2];

static void in_poll(void)
{
    uint64_t start = clock_ns();
    EXPECT(poll(NULL, 0, WAIT_MS) == 0 && clock_ns() - start >= WAIT_MS * UINT64_C(1000000));
}

static void in_select(void)
{
    EXPECT(select(0, NULL, NULL, NULL, &(struct timeval){0, WAIT_MS * 1000L}) == 0);
}

static void make_epoll(void)
{
    fd = epoll_create1(0);
}

static void in_epoll(void)
{
    struct epoll_event event;
    EXPECT(epoll_wait(fd, &event, 1, WAIT_MS) == 0);
}

/* The temporary mask must not become the thread's own. */
static void in_masked_poll(void)
{
    sigset_t all, after;
    sigfillset(&all);
    EXPECT(ppoll(NULL, 0, &wait_time, &all) == 0);
    sigprocmask(SIG_BLOCK, NULL, &after);
    EXPECT(!sigismember(&after, SIGUSR1));
}

static void in_sigtimedwait(void)
{
    sigset_t none;
    sigemptyset(&none);
    EXPECT(sigtimedwait(&none, NULL, &wait_time) == -1 && errno == EAGAIN);
}

static void set_timeout(int socket)
{
    struct timeval limit = {0, WAIT_MS * 1000L};
    EXPECT(setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0);
}

static void make_sockets(void)
{
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    set_timeout(pair[0]);
    fd = socket(AF_UNIX, SOCK_STREAM, 0);
    EXPECT(bind(fd, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)) == 0 &&
           listen(fd, 1) == 0);
    set_timeout(fd);
}

static void in_read(void)
{
    char byte;
    EXPECT(read(pair[0], &byte, 1) == -1 && errno == EAGAIN);
}

static void in_accept(void)
{
    EXPECT(accept(fd, NULL, NULL) == -1 && errno == EAGAIN);
}

/* A semaphore outlives its process, so each step makes and removes its own. */
static void in_semop(void)
{
    int id = semget(IPC_PRIVATE, 1, 0600);
    bool timed_out =
        semtimedop(id, &(struct sembuf){0, -1, 0}, 1, &wait_time) == -1 && errno == EAGAIN;
    semctl(id, 0, IPC_RMID);
    EXPECT(timed_out);
}

static void in_aio(void)
{
    static aio_context_t context;
    struct io_event event;
    EXPECT(context || syscall(SYS_io_setup, 1, &context) == 0);
    EXPECT(syscall(SYS_io_getevents, context, 1, 1, &event, &wait_time) == 0);
}

static void in_futex(void)
{
    sem_t semaphore;
    struct timespec until;
    sem_init(&semaphore, 0, 0);
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + wait_time.tv_nsec) / 1000000000;
    until.tv_nsec = (until.tv_nsec + wait_time.tv_nsec) % 1000000000;
    EXPECT(sem_timedwait(&semaphore, &until) == -1 && errno == ETIMEDOUT);
}

static void in_waitpid(void)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        nap();
        _exit(3);
    }
    EXPECT(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 3);
}

static void ignore(int number)
{
    (void)number;
}

static void catch_user_signal(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL);
}

/* Only SIGUSR1 ends this. */
static void in_pause(void)
{
    EXPECT(pause() == -1 && errno == EINTR);
}

/* One sleep, whose length goes to stdout. */
static void in_long_sleep(void)
{
    uint64_t start = clock_ns();
    EXPECT(nanosleep(&(struct timespec){parameter, 0}, NULL) == 0);
    dprintf(STDOUT_FILENO, "slept %.3f\n", (double)(clock_ns() - start) / 1e9);
}

pthread_mutex_t scenario_mutex = PTHREAD_MUTEX_INITIALIZER;

static void take_mutex(void)
{
    pthread_mutex_lock(&scenario_mutex);
}

static void nap_with_mutex(void)
{
    take_mutex();
    nap();
    pthread_mutex_unlock(&scenario_mutex);
    nap();
}

static char transfer[1 << 20];

static void drain_slowly(void)
{
    nap();
    EXPECT(read(pair[0], transfer, sizeof transfer / 4) > 0);
}

static void start_reader(void)
{
    EXPECT(pipe(pair) == 0);
    repeat_on_thread(drain_slowly);
}

static void in_large_write(void)
{
    EXPECT(write(pair[1], transfer, sizeof transfer / 4) == sizeof transfer / 4);
}

const struct scenario waiting[] = {
    {"nap", NULL, nap},
    {"poll", NULL, in_poll},
    {"select", NULL, in_select},
    {"epoll", make_epoll, in_epoll},
    {"masked-poll", NULL, in_masked_poll},
    {"sigtimedwait", NULL, in_sigtimedwait},
    {"socket-read", make_sockets, in_read},
    {"accept", make_sockets, in_accept},
    {"semop", NULL, in_semop},
    {"aio", NULL, in_aio},
    {"futex", NULL, in_futex},
    {"waitpid", NULL, in_waitpid},
    {"pause", catch_user_signal, in_pause},
    {"long-sleep", NULL, in_long_sleep},
    {"deadlock", take_mutex, take_mutex},
    {"nap-with-mutex", NULL, nap_with_mutex},
    {"large-write", start_reader, in_large_write},
    {0},
};
