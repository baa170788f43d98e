/*
 * Threads that wait in known places. argv[1] chooses them. It prints "NAME is TID" for each thread
 * that a test asks about, and "done" when all have been started. A comment "@name" marks a line.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Keeps a function whole, and the call that comes before from becoming a jump. */
#define KEPT __attribute__((noinline, used))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")
#define MILLISECOND 1000000L

static long amount;
static pthread_barrier_t both;

static void announce(const char *name)
{
    prctl(PR_SET_NAME, name);
    dprintf(STDOUT_FILENO, "%s is %ld\n", name, syscall(SYS_gettid));
}

static pthread_t start(void *(*function)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20);
    pthread_t thread;
    if (pthread_create(&thread, &attributes, function, argument))
        abort();
    return thread;
}

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 * MILLISECOND + time.tv_nsec;
}

KEPT static void rest(void)
{
    for (;;)
        pause();
}

KEPT static void compute(int64_t duration)
{
    for (int64_t end = now() + duration; now() < end;)
        for (volatile int i = 0; i < 2000; i++)
            continue;
}

/* ---- Locks ---- */

static pthread_mutex_t *locks;

static void make_locks(const char *type)
{
    locks = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (strcmp(type, "recursive") == 0)
        pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    if (strcmp(type, "robust") == 0)
        pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    if (strcmp(type, "inheriting") == 0)
        pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    if (strcmp(type, "shared") == 0)
        pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    for (int i = 0; i < 2; i++)
        pthread_mutex_init(&locks[i], &attributes);
    pthread_barrier_init(&both, NULL, 2);
}

KEPT static void take_second(pthread_mutex_t *lock)
{
    pthread_mutex_lock(lock); /* @second */
    NO_TAIL_CALL();
}

KEPT static void *left(void *unused)
{
    announce("left");
    pthread_mutex_lock(&locks[0]);
    pthread_barrier_wait(&both);
    take_second(&locks[1]); /* @left */
    return unused;
}

KEPT static void *right(void *unused)
{
    announce("right");
    pthread_mutex_lock(&locks[1]);
    pthread_barrier_wait(&both);
    take_second(&locks[0]); /* @right */
    return unused;
}

KEPT static void *queuer(void *unused)
{
    announce("queuer");
    take_second(&locks[0]);
    return unused;
}

KEPT static void *idler(void *unused)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
    prctl(PR_SET_NAME, "idler");
    pthread_mutex_lock(&mutex);
    while (!unused)
        pthread_cond_wait(&work, &mutex); /* @idler */
    return unused;
}

static void start_pool(long count)
{
    for (long i = 0; i < count; i++)
        start(idler, NULL);
}

KEPT static void deadlock(const char *type)
{
    make_locks(type);
    start_pool(amount);
    pthread_t first = start(left, NULL);
    start(right, NULL);
    puts("done");
    pthread_join(first, NULL); /* @join */
    NO_TAIL_CALL();
}

static void *leave_locked(void *unused)
{
    pthread_mutex_lock(&locks[0]);
    return unused;
}

/* The main thread holds a lock that another waits for. Two types are damaged, after a line of
 * input. */
static void held(const char *type)
{
    make_locks(type);
    if (strcmp(type, "abandoned") == 0)
        pthread_join(start(leave_locked, NULL), NULL);
    else
        pthread_mutex_lock(&locks[0]);
    if (strcmp(type, "shared") == 0 && fork() == 0)
        queuer(NULL);
    if (strcmp(type, "shared") != 0)
        start(queuer, NULL);
    if (strcmp(type, "stranger") != 0 && strcmp(type, "garbage") != 0)
        return;
    puts("ready");
    getchar();
    int *words = (int *)locks;
    if (strcmp(type, "stranger") == 0)
        words[2] = getppid();
    else
        memset(words + 1, 0xa5, 16);
}

static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;

KEPT static void *rwlocker(void *writes)
{
    announce(writes ? "writer" : "reader");
    return (void *)(intptr_t)(writes ? pthread_rwlock_wrlock(&rwlock)
                                     : pthread_rwlock_rdlock(&rwlock));
}

static void lock_file(const char *how, const char *name)
{
    int fd = open(name, O_RDWR | O_CREAT, 0666);
    struct flock all = {.l_type = F_WRLCK};
    if (strcmp(how, "flock") == 0)
        flock(fd, LOCK_EX);
    else
        fcntl(fd, strcmp(how, "ofd") == 0 ? F_OFD_SETLKW : F_SETLKW, &all);
}

/* Locks the first file, and after a line of input the second. */
static void lock_files(char **words)
{
    lock_file(words[0], words[1]);
    puts("done");
    getchar();
    lock_file(words[0], words[2]);
}

/* ---- Descriptors ---- */

struct reading {
    const char *name;
    int fd;
};

KEPT static void *reader(void *argument)
{
    const struct reading *reading = argument;
    announce(reading->name);
    struct pollfd entry = {.fd = reading->fd, .events = POLLIN};
    struct epoll_event event = {.events = EPOLLIN};
    if (strcmp(reading->name, "poller") == 0)
        poll(&entry, 1, 1000000);
    if (strcmp(reading->name, "acceptor") == 0)
        close(accept(reading->fd, NULL, NULL));
    if (strcmp(reading->name, "epoller") == 0) {
        int set = epoll_create1(0);
        epoll_ctl(set, EPOLL_CTL_ADD, reading->fd, &event);
        epoll_wait(set, &event, 1, -1);
    }
    return (void *)read(reading->fd, &event, 1);
}

static int listen_on_loopback(struct sockaddr_in *address)
{
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof *address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(fd, (void *)address, size) || listen(fd, 1) || getsockname(fd, (void *)address, &size))
        abort();
    dprintf(STDOUT_FILENO, "port is %d\n", ntohs(address->sin_port));
    return fd;
}

static void descriptors(void)
{
    int ends[2];
    if (pipe(ends))
        abort();
    if (fork() == 0) {
        announce("feeder");
        rest();
    }
    close(ends[1]);
    struct sockaddr_in address;
    int listener = listen_on_loopback(&address), client = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(client, (void *)&address, sizeof address) || accept(listener, NULL, NULL) < 0)
        abort();
    static struct reading readings[6];
    memcpy(readings,
           (struct reading[]){{"piper", ends[0]},
                              {"client", client},
                              {"acceptor", listener},
                              {"poller", client},
                              {"epoller", client},
                              {"filer", open("fifo", O_RDWR)}},
           sizeof readings);
    for (size_t i = 0; i < 6; i++)
        start(reader, &readings[i]);
}

/* ---- Awkward stacks ---- */

static volatile int never;

KEPT static void wait_on_futex(volatile char *keep)
{
    syscall(SYS_futex, &never, FUTEX_WAIT_PRIVATE, 0, NULL, NULL, keep); /* @futex */
    NO_TAIL_CALL();
}

/* Called through a pointer or directly, it waits with its unwritten buffer full of dead frames. */
KEPT static void fixed_frame(int waits)
{
    volatile char buffer[512];
    if (waits)
        syscall(SYS_futex, &never, FUTEX_WAIT_PRIVATE, 0, NULL, NULL, buffer);
    NO_TAIL_CALL();
}

KEPT static void varying_frame(int waits)
{
    volatile char buffer[waits ? 4096 + never : 1];
    if (waits)
        syscall(SYS_futex, &never, FUTEX_WAIT_PRIVATE, 0, NULL, NULL, buffer);
    NO_TAIL_CALL();
}

KEPT static void decoy(int depth) /* NOLINT(misc-no-recursion) */
{
    if (depth)
        decoy(depth - 1);
    fixed_frame(0);
    varying_frame(0);
    NO_TAIL_CALL();
}

KEPT static void true_caller(const char *how)
{
    void (*volatile pointer)(int) = how[0] == 'f' ? fixed_frame : varying_frame;
    decoy(5);
    if (strchr(how, '*'))
        pointer(1);
    else if (how[0] == 'f')
        fixed_frame(1);
    else
        varying_frame(1);
    NO_TAIL_CALL();
}

KEPT static void *among_dead_frames(void *how)
{
    announce(how);
    true_caller(how);
    return NULL;
}

KEPT static void smash(uintptr_t garbage)
{
    volatile uintptr_t *volatile frame = __builtin_frame_address(0);
    for (int i = 0; i < 24; i++)
        frame[i] = garbage;
    for (;;)
        sleep(1000);
}

KEPT static void *smashed(void *garbage)
{
    volatile char room[1024];
    room[0] = 0;
    announce("smashed");
    smash((uintptr_t)garbage);
    return (void *)(intptr_t)room[0];
}

KEPT static void descend(int depth) /* NOLINT(misc-no-recursion) */
{
    volatile char room[1000];
    if (depth)
        descend(depth - 1);
    else
        wait_on_futex(room);
    NO_TAIL_CALL();
}

KEPT static void *deep(void *unused)
{
    announce("deep");
    descend(300);
    return unused;
}

KEPT static void in_vfork(void)
{
    puts("done");
    if (vfork() == 0) { /* NOLINT(clang-analyzer-security.insecureAPI.vfork): it gives state D */
        syscall(SYS_ppoll, NULL, 0, NULL, NULL); /* NOLINT(clang-analyzer-unix.Vfork) */
        _exit(0);
    }
    NO_TAIL_CALL();
}

/* ---- Threads that come, go and wake ---- */

KEPT static void nap_a(void)
{
    usleep(30);
    NO_TAIL_CALL();
}

KEPT static void nap_b(void)
{
    volatile char room[200] = "";
    usleep(30 + room[0]);
    NO_TAIL_CALL();
}

KEPT static void via_a(void)
{
    nap_a();
    NO_TAIL_CALL();
}

KEPT static void via_b(void)
{
    nap_b();
    NO_TAIL_CALL();
}

KEPT static void *fidget(void *forever)
{
    do {
        via_a();
        via_b();
    } while (forever);
    return NULL;
}

static void *spawner(void *unused)
{
    while (!unused)
        pthread_join(start(fidget, NULL), NULL);
    return unused;
}

KEPT static void *spinner(void *unused)
{
    announce("spinner");
    compute(INT64_MAX / 2);
    return unused;
}

/* ---- Where time goes ---- */

KEPT static void timed_wait(int64_t duration)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    int64_t end = now() + duration;
    struct timespec limit = {end / (1000 * MILLISECOND), end % (1000 * MILLISECOND)};
    pthread_mutex_lock(&mutex);
    pthread_cond_clockwait(&condition, &mutex, CLOCK_MONOTONIC, &limit);
    pthread_mutex_unlock(&mutex);
}

KEPT static void take_nap(int64_t duration)
{
    if (nanosleep(&(struct timespec){0, duration}, NULL))
        abort();
}

/* It prints how long each part took, as a busy machine stretches them. */
KEPT static void *split(void *unused)
{
    const char *stretch = getenv("STRETCH");
    int64_t unit = MILLISECOND * (stretch ? strtol(stretch, NULL, 10) : 1);
    announce("split");
    while (!unused) {
        int64_t times[4] = {now()};
        timed_wait(50 * unit);
        times[1] = now();
        take_nap(30 * unit);
        times[2] = now();
        compute(20 * unit);
        times[3] = now();
        dprintf(STDOUT_FILENO, "took %ld %ld %ld\n", times[1] - times[0], times[2] - times[1],
                times[3] - times[2]);
    }
    return unused;
}

static void *drain(void *fd)
{
    static char bytes[1 << 16];
    while (read((int)(intptr_t)fd, bytes, sizeof bytes) > 0)
        continue;
    return NULL;
}

/* Each of these dies if its call ends early or short. */
static void *big_writer(void *unused)
{
    static char bytes[4 << 20];
    int ends[2];
    if (pipe(ends))
        abort();
    start(drain, (void *)(intptr_t)ends[0]);
    while (write(ends[1], bytes, sizeof bytes) == sizeof bytes)
        continue;
    abort();
    return unused;
}

static void *timed_poller(void *busy)
{
    int set = epoll_create1(0);
    announce(busy ? "worker" : "sleeper");
    while (epoll_wait(set, &(struct epoll_event){0}, 1, busy ? 2 : 1000000) == 0)
        compute(2 * MILLISECOND);
    abort();
}

static void start_awkward_stacks(const char *mode)
{
    if (strcmp(mode, "dead-frames") == 0) {
        static char *const ways[] = {"fixed", "fixed*", "varying", "varying*"};
        for (size_t i = 0; i < 4; i++)
            start(among_dead_frames, ways[i]);
    }
    if (strcmp(mode, "smashed") == 0)
        start(smashed, amount == 1 ? (char *)decoy + 4 : (void *)amount);
    if (strcmp(mode, "deep") == 0)
        start(deep, NULL);
    if (strcmp(mode, "vfork") == 0)
        in_vfork();
}

static void start_busy_threads(const char *mode)
{
    if (strcmp(mode, "fidgets") == 0) {
        start(fidget, "forever");
        start(spawner, NULL);
    }
    for (long i = 0; strcmp(mode, "spinners") == 0 && i < amount; i++)
        start(spinner, NULL);
    if (strcmp(mode, "split") == 0) {
        start_pool(amount);
        start(split, NULL);
    }
    if (strcmp(mode, "touchy") == 0) {
        start(big_writer, NULL);
        start(timed_poller, NULL);
        start(timed_poller, "busy");
    }
}

int main(int argc, char **argv)
{
    const char *mode = argv[1], *word = argc > 2 ? argv[2] : "";
    amount = strtol(argv[argc - 1], NULL, 0);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (strcmp(mode, "deadlock") == 0)
        deadlock(word); /* @deadlock */
    if (strcmp(mode, "pool") == 0)
        start_pool(amount);
    if (strcmp(mode, "held") == 0)
        held(word);
    if (strcmp(mode, "rwlock") == 0 && pthread_rwlock_wrlock(&rwlock) == 0) {
        start(rwlocker, NULL);
        start(rwlocker, "writes");
    }
    if (strcmp(mode, "files") == 0)
        lock_files(argv + 2);
    if (strcmp(mode, "descriptors") == 0)
        descriptors();
    start_awkward_stacks(mode);
    start_busy_threads(mode);
    puts("done");
    rest();
}
