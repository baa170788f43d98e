/* Jobs in C, with and without a planted fault. argv[1] chooses one. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, used))

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;
static void *volatile sink;
static volatile long steps;

static inline __attribute__((always_inline)) void spin(long rounds)
{
    for (long i = 0; i < rounds * 1000; i++)
        steps++;
}

static void run_threads(int count, void *(*function)(void *))
{
    pthread_t thread = 0;
    for (long i = 0; i < count; i++)
        pthread_create(&thread, NULL, function, (void *)i);
    pthread_join(thread, NULL);
}

KEPT static void *transfer(void *index)
{
    pthread_mutex_lock(index ? &first : &second);
    pthread_barrier_wait(&barrier);
    pthread_mutex_lock(index ? &second : &first);
    return sink;
}

KEPT static void flush_journal(void)
{
    usleep(5000);
    steps++;
}

KEPT static void prepare_entry(void)
{
    usleep(7000);
    steps++;
}

KEPT static void *journal(void *unused)
{
    while (steps >= 0) {
        prepare_entry();
        pthread_mutex_lock(&first);
        flush_journal();
        pthread_mutex_unlock(&first);
    }
    return unused;
}

KEPT static void reload_table(void)
{
    usleep(30000);
    steps++;
}

KEPT static void *step_together(void *index)
{
    while (steps >= 0) {
        usleep(5000);
        if (index == (void *)1 && sink)
            reload_table();
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

KEPT static void *await_task(void *unused)
{
    static pthread_cond_t task = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&first);
    while (steps >= 0)
        pthread_cond_wait(&task, &first);
    return unused;
}

KEPT static void *checksum(void *unused)
{
    while (steps >= 0)
        steps++;
    return unused;
}

KEPT static void remember_request(size_t size)
{
    sink = memset(malloc(size), 1, size);
}

KEPT static void use_scratch(size_t size)
{
    sink = memset(malloc(size), 1, size);
    usleep(1000);
    free(sink);
}

KEPT static void ask_service(int fd)
{
    char byte = 0;
    if (write(fd, &byte, 1) != 1 || read(fd, &byte, 1) != 1)
        exit(1);
}

static void call_service(void)
{
    struct sockaddr_un address = {AF_UNIX, "service"};
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(fd, (void *)&address, sizeof address))
        exit(1);
    for (;; spin(100))
        ask_service(fd);
}

KEPT static void back_off(void)
{
    usleep(20000);
    steps++;
}

KEPT static void process_item(void)
{
    spin(1000);
    back_off();
    steps++;
}

KEPT static void open_database(void)
{
    flock(open("database", O_RDWR), LOCK_EX);
    steps++;
}

int main(int argc, char **argv)
{
    const char *job = argv[argc - 1];
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_barrier_init(&barrier, NULL, strcmp(job, "deadlock") == 0 ? 2 : 4);
    sink = strcmp(job, "straggler") == 0 ? argv : NULL;
    dprintf(STDOUT_FILENO, "done\n");
    if (strcmp(job, "deadlock") == 0)
        run_threads(2, transfer);
    if (strcmp(job, "lock") == 0)
        run_threads(6, journal);
    if (strcmp(job, "straggler") == 0 || strcmp(job, "balanced") == 0)
        run_threads(4, step_together);
    if (strcmp(job, "pool") == 0)
        run_threads(16, await_task);
    if (strcmp(job, "hot") == 0 || strcmp(job, "crowd") == 0)
        run_threads(job[0] == 'h' ? 1 : 4, checksum);
    if (strcmp(job, "client") == 0)
        call_service();
    if (strcmp(job, "file-lock") == 0)
        open_database();
    for (; strcmp(job, "leak") == 0; usleep(10000))
        remember_request(100000);
    for (; strcmp(job, "churn") == 0; usleep(20000))
        use_scratch(100000);
    while (strcmp(job, "sleeps") == 0)
        process_item();
    for (;;)
        usleep(100000);
}
