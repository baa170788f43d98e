/* usage: scenario NAME [PARAMETER]. stdin is a file of two words: steps done, and "quit". */
#include "scenario.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

long parameter;
const char *parameter_text;
static volatile uint64_t *board;

/* For the session's tests. */
const char scenario_constant[] = "read-only";
long scenario_weigh(long a, long b, long c, long d, long e, long f)
{
    errno = EDOM;
    return a + 10 * b + 100 * c + 1000 * d + 10000 * e + 100000 * f;
}

int scenario_recurse(int depth) /* NOLINT(misc-no-recursion) */
{
    volatile char frame[256] = {1};
    return depth ? scenario_recurse(depth - 1) + frame[0] : 0;
}

void expect(bool holds, const char *text, const char *function)
{
    if (holds)
        return;
    dprintf(STDOUT_FILENO, "broken in %s: %s (errno %d)\n", function, text, errno);
    _exit(9);
}

uint64_t clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void compute(unsigned rounds)
{
    for (volatile unsigned i = 0; i < rounds; i++)
        continue;
}

void nap(void)
{
    uint64_t start = clock_ns();
    EXPECT(nanosleep(&(struct timespec){0, 10000000}, NULL) == 0);
    EXPECT(clock_ns() - start >= 10000000);
}

void use_heap(void)
{
    unsigned char *blocks[64];
    for (size_t i = 0; i < 64; i++) {
        blocks[i] = malloc(24 + i * i);
        blocks[i][0] = blocks[i][23 + i * i] = (unsigned char)i;
    }
    for (size_t i = 0; i < 64; i++) {
        size_t which = i * 37 % 64;
        EXPECT(blocks[which][0] == which && blocks[which][23 + which * which] == which);
        free(blocks[which]);
    }
#ifndef __GLIBC__
    /* musl's allocator is so slow that a busy machine gets too few looks outside it. */
    compute(20000);
#endif
}

static void *repeat(void *step)
{
    for (;;)
        ((void (*)(void))step)();
    return NULL;
}

void repeat_on_thread(void (*step)(void))
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, repeat, (void *)step) == 0);
}

static pthread_t main_thread;

static void *take_over(void *step)
{
    EXPECT(pthread_join(main_thread, NULL) == 0);
    for (;; finish_step())
        ((void (*)(void))step)();
    return NULL;
}

void leave_steps_to_thread(const pthread_attr_t *attributes, void (*step)(void))
{
    pthread_t thread;
    main_thread = pthread_self();
    EXPECT(pthread_create(&thread, attributes, take_over, (void *)step) == 0);
    pthread_exit(NULL);
}

void finish_step(void)
{
    board[0]++;
    if (board[1])
        exit(0);
}

static const struct scenario *find(const char *name)
{
    const struct scenario *const lists[] = {waiting,  computing,    locking,
                                            handlers, surroundings, NULL};
    for (size_t i = 0; lists[i]; i++)
        for (const struct scenario *scenario = lists[i]; scenario->name; scenario++)
            if (strcmp(scenario->name, name) == 0)
                return scenario;
    return NULL;
}

int main(int argc, char **argv)
{
    const struct scenario *scenario = argc > 1 ? find(argv[1]) : NULL;
    board = mmap(NULL, 16, PROT_READ | PROT_WRITE, MAP_SHARED, STDIN_FILENO, 0);
    if (!scenario || board == MAP_FAILED)
        return 2;
    parameter_text = argc > 2 ? argv[2] : "0";
    parameter = strtol(parameter_text, NULL, 0);
    if (!getenv("SCENARIO_PLAIN"))
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (scenario->prepare)
        scenario->prepare();
    for (;;) {
        finish_step();
        scenario->step();
    }
}
